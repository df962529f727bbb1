"""Flags and features. Only `claim_store.path` has an effect; the others are rows of `RETIRED`."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import yaml

from lorenz.model.settings import Overrides
from lorenz.workflow import yaml12
from lorenz.workflow.errors import did_you_mean
from lorenz.workflow.keys import FLAGS
from lorenz.workflow.reader import Section, spelling
from lorenz.workflow.retired import RETIRED
from lorenz.workflow.values import Invalid

LEDGER_FLAG = "claim_store.path"
_ADVICE = {spelling(name): advice for name, advice in RETIRED.items()}


class _Setting(NamedTuple):
    noun: str  # flag or feature
    name: str
    value: yaml.Node | None
    source: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.noun} {self.name} (from {self.source})"


def read_ledger_path(root: Section, overrides: Overrides, environ: Mapping[str, str]) -> str | None:
    """The command line beats the file, which beats the environment. Every other flag and feature is reported."""
    path = ""
    flags = _settings("flag", root["flags"], overrides.flags, environ)
    for setting in (*flags, *_settings("feature", root["features"], overrides.features, environ)):
        if advice := _ADVICE.get(spelling(f"{setting.noun}s.{setting.name}")):
            root.report.warn(f"{setting} has no effect", setting.line, advice, "flags")
            continue
        try:
            path = _ledger_path(setting)
        except Invalid as invalid:
            root.report.error(f"{setting} {invalid}", setting.line, invalid.fix, "flags")
    section: Section = root["flags"]
    return section.expand(LEDGER_FLAG, path, environ)


def _ledger_path(setting: _Setting) -> str:
    if setting.noun != "flag" or spelling(setting.name) != spelling(LEDGER_FLAG):
        raise Invalid("is unknown", did_you_mean(setting.name, FLAGS) or "Remove it.")
    if setting.value is None:
        raise Invalid("has no value", f"Write --flag {LEDGER_FLAG}=<value>.")
    return str(FLAGS[LEDGER_FLAG].type.read(setting.value))


def _settings(
    noun: str, section: Section, arguments: tuple[str, ...], environ: Mapping[str, str]
) -> Iterator[_Setting]:
    """Weakest first."""
    prefix = f"LORENZ_{noun.upper()}_"
    for variable in sorted(environ):
        if variable.startswith(prefix) and (text := environ[variable]):
            yield _Setting(noun, variable.removeprefix(prefix).lower().replace("__", "."), _node(text), variable)
    for name, value in section.options.items():
        if value is not None:
            yield _Setting(noun, name, section.nodes[name], "front matter", section.line(name))
    for argument in arguments:
        name, equals, text = argument.partition("=")
        yield _Setting(noun, name, _node(text) if equals else None, f"--{noun}")


def _node(text: str) -> yaml.Node:
    return yaml.ScalarNode(yaml12.STR, text)
