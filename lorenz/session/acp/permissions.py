"""Which of a permission request's options says yes, and which says no. Pure."""

from typing import Any

from lorenz.model.json_values import Json, objects_at, text_at


def choose_option(request: Any) -> Json | None:
    """The narrowest grant on offer. Ids and positions differ from bridge to bridge, so the kind decides."""
    options = [option for option in objects_at(request, "options") if text_at(option, "optionId")]
    grants = [option for option in options if text_at(option, "kind").startswith("allow")] or [
        option for option in options if _is_named_allow(option)
    ]
    return min(grants, key=_breadth, default=None)


def choose_refusal(request: Any) -> Json | None:
    """A refusal that holds only this once and, where there is a choice, lets the turn go on."""
    options = (option for option in objects_at(request, "options") if text_at(option, "optionId"))
    refusals = [option for option in options if option.get("kind") == "reject_once"]
    return min(refusals, key=lambda option: "cancel" in option["optionId"].lower(), default=None)


def _is_named_allow(option: Json) -> bool:
    name = option["optionId"].lower()
    return "allow" in name and "disallow" not in name and not text_at(option, "kind").startswith("reject")


def _breadth(option: Json) -> tuple[bool, bool]:
    return option.get("kind") != "allow_once", "always" in option["optionId"].lower()
