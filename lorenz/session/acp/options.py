"""Settings that the protocol itself can carry: a session's options, such as its model. Pure."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from lorenz.model.json_values import Json, dig, objects_at, text_at

SHOWN_VALUES = 20


class Option(NamedTuple):
    names: tuple[str, ...]  # What a workflow may call it. The first is its id.
    values: dict[str, str]  # By id and by label, in lower case.
    method: str
    field: str  # The parameter that takes the value.


class Change(NamedTuple):
    method: str
    params: Json
    key: str
    value: str
    is_model: bool = False


def changes_for(settings: Mapping[str, Any], session: Any, prefix: str) -> tuple[list[Change], list[str]]:
    """The requests that make the settings, and a warning for each that the session does not offer.

    `session` is the result of opening one, and `prefix` is where the settings stand in the workflow.
    """
    options, changes, warnings = _offered(session), [], []
    for key, wanted in settings.items():
        option = next((option for option in options if key in option.names), None)
        if option is None:
            known = ", ".join(dict.fromkeys(option.names[0] for option in options)) or "none"
            warnings.append(f"{prefix}.{key} has no effect. The agent's options are: {known}. Use bridge_command.")
        elif value := next(filter(None, map(option.values.get, _spellings(wanted))), None):
            named = {"configId": option.names[0]} if option.field == "value" else {}
            changes.append(Change(option.method, {**named, option.field: value}, key, value, "model" in option.names))
        else:
            known = ", ".join([*dict.fromkeys(option.values.values())][:SHOWN_VALUES])
            warnings.append(f"{prefix}.{key} has no effect: the agent does not offer {wanted!r}. It offers: {known}.")
    return changes, warnings


def _offered(session: Any) -> list[Option]:
    """Modes and models had methods of their own before there were options, and some agents have only those."""
    options = []
    for each in objects_at(session, "configOptions"):
        names = tuple(filter(None, (text_at(each, "id"), text_at(each, "category"))))
        choices = [
            choice for entry in objects_at(each, "options") for choice in objects_at(entry, "options") or [entry]
        ]
        options.append(Option(names, _values(choices, "value"), "session/set_config_option", "value"))
    modes, models = objects_at(session, "modes", "availableModes"), objects_at(session, "models", "availableModels")
    options.append(Option(("mode",), _values(modes, "id"), "session/set_mode", "modeId"))
    options.append(Option(("model",), _values(models, "modelId"), "session/set_model", "modelId"))
    return [option for option in options if option.names and option.values]


def _values(choices: Any, id_key: str) -> dict[str, str]:
    usable = [choice for choice in choices if text_at(choice, id_key)]
    return {text_at(choice, key).casefold(): dig(choice, id_key) for key in ("name", id_key) for choice in usable}


def _spellings(value: Any) -> tuple[str, ...]:
    """YAML reads a bare `on` or `off` as a boolean."""
    if isinstance(value, bool):
        return ("on", "true") if value else ("off", "false")
    return (str(value).casefold(),)
