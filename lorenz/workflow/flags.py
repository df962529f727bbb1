"""Flags and features. The command line beats the file, which beats the environment, a feature's preset, the default."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import yaml

from lorenz.model.settings import Overrides, Workflow
from lorenz.workflow import yaml12
from lorenz.workflow.keys import FEATURES, FLAGS
from lorenz.workflow.reader import Section, spelling, suggest
from lorenz.workflow.values import BOOL, Invalid

DEFAULT = "default"
# Flag -> the value that describes what happens anyway, and why another value changes nothing.
_ALWAYS = {
    "daemon.enabled": (True, "the daemon lock is always on"),
    "claim_store.backend": (None, "claims are always kept in SQLite"),
    "claim_store.owner_stale_ms": (0, "a claim is freed as soon as its agent is gone"),
}


class _Setting(NamedTuple):
    name: str
    value: yaml.Node
    source: str
    line: int | None = None


def resolve_flags(
    root: Section, overrides: Overrides, environ: Mapping[str, str]
) -> tuple[dict[str, Any], dict[str, str]]:
    """Every flag's value, and every flag's source."""
    values = {name: key.default for name, key in FLAGS.items()}
    sources = dict.fromkeys(FLAGS, DEFAULT)
    features = _checked("feature", dict.fromkeys(FEATURES, BOOL), root["features"], overrides.features, environ)
    for feature, (enabled, _) in features.items():
        for name, value in FEATURES[feature].items() if enabled else ():
            values[name], sources[name] = value, f"feature {feature}"
    types = {name: key.type for name, key in FLAGS.items()}
    for name, (value, setting) in _checked("flag", types, root["flags"], overrides.flags, environ).items():
        values[name], sources[name] = value, setting.source
        if name in _ALWAYS and value != _ALWAYS[name][0]:
            message = f"flag {name} (from {setting.source}) has no effect: {_ALWAYS[name][1]}"
            root.report.warn(message, setting.line, "Remove it.")
    return values, sources


def describe_flags(workflow: Workflow) -> list[str]:
    """The lines that `diagnostics.log_flag_resolution` asks for."""
    flags, sources = workflow.flags, workflow.flag_sources
    if not flags.get("diagnostics.log_flag_resolution"):
        return []
    names = [name for name in flags if flags["diagnostics.detail"] == "full" or sources[name] != DEFAULT]
    shown = names[: flags["diagnostics.sample_limit"] or None]
    lines = [f"  {name}={_spelt(flags[name])} ({sources[name]})" for name in shown]
    more = [f"  and {len(names) - len(shown)} more"] if shown != names else []
    return ["lorenz flags:", *lines, *more]


def _spelt(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _checked(
    noun: str, types: Mapping[str, Any], section: Section, arguments: tuple[str, ...], environ: Mapping[str, str]
) -> dict[str, tuple[Any, _Setting]]:
    known = {spelling(name): name for name in types}
    found = {}
    for setting in _settings(noun, section, arguments, environ):
        try:
            name = known.get(spelling(setting.name))
            if not name:
                raise Invalid("is unknown", suggest(setting.name, types))
            if setting.value.tag == yaml12.NULL:
                raise Invalid("has no value", f"Write --flag {name}=<value>.")
            found[name] = types[name].read(setting.value), setting
        except Invalid as invalid:
            message = f"{noun} {setting.name} (from {setting.source}) {invalid}"
            section.report.error(message, setting.line, invalid.fix, "flags")
    return found


def _settings(
    noun: str, section: Section, arguments: tuple[str, ...], environ: Mapping[str, str]
) -> Iterator[_Setting]:
    """Weakest first."""
    prefix = f"LORENZ_{noun.upper()}_"
    for variable in sorted(environ):
        if variable.startswith(prefix) and (text := environ[variable]):
            text = {"1": "true", "0": "false"}.get(text, text) if noun == "feature" else text
            yield _Setting(variable.removeprefix(prefix).lower().replace("__", "."), _node(text), variable)
    for name, value in section.options.items():
        if value is not None:
            yield _Setting(name, section.nodes[name], "front matter", section.line(name))
    for argument in arguments:
        name, equals, text = argument.partition("=")
        bare = _node("true") if noun == "feature" else yaml.ScalarNode(yaml12.NULL, "")
        yield _Setting(name, _node(text) if equals else bare, f"--{noun}")


def _node(text: str) -> yaml.Node:
    return yaml.ScalarNode(yaml12.STR, text)
