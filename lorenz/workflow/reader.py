"""Reads YAML nodes against the tables of keys, and reports every mistake with its line instead of stopping at one."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import yaml

from lorenz.workflow import yaml12
from lorenz.workflow.errors import Problem, Stage, did_you_mean
from lorenz.workflow.keys import Key, Table
from lorenz.workflow.retired import retired_in
from lorenz.workflow.symphony import keys as symphony
from lorenz.workflow.values import MAP_FIX, VARIABLE, Invalid, expand_path


@dataclass
class Report:
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)

    def error(self, message: str, line: int | None, fix: str | None, stage: Stage = "load") -> None:
        self.problems.append(Problem(message, line, fix, stage))

    def warn(self, message: str, line: int | None, fix: str | None = None, stage: Stage = "load") -> None:
        self.warnings.append(Problem(message, line, fix, stage))

    def include(self, other: "Report") -> None:
        self.problems += other.problems
        self.warnings += other.warnings


def spelling(name: str) -> str:
    """What `interval_ms`, `intervalMs` and `INTERVAL_MS` have in common."""
    return re.sub(r"[_\s-]", "", name).lower()


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[-\s]", "_", name.strip()).lower()


@cache
def camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.capitalize, rest))


def in_own_case(name: str, known: Iterable[str]) -> str:
    """The known name that it is, or else that differs from it only in letter case. Failing both, itself."""
    alike = [each for each in known if each.lower() == name.lower()]
    return alike[0] if alike and name not in alike else name


def suggest(name: str, known: Iterable[str]) -> str:
    names = list(known)
    return did_you_mean(snake_case(name), names) or (f"Use one of: {', '.join(names)}." if names else "Remove it.")


class Section:
    """One map of the file. `section[key]` is the key's value, or its default if it is absent, empty or invalid."""

    def __init__(self, table: Table, path: str, node: yaml.Node | None, line: int | None, report: Report) -> None:
        self.table, self.path, self.report, self._line = table, path, report, line
        self.given: dict[str, Any] = {}  # Valid values of the table's keys.
        self.named: dict[str, Section] = {}
        self.options: dict[str, Any] = {}  # By the name as typed.
        self.lines: dict[str, int] = {}  # Of every key that has a value, valid or not.
        self.nodes: dict[str, yaml.Node] = {}
        if node is not None and node.tag == yaml12.MAP:
            self._read(node)

    def __getitem__(self, name: str) -> Any:
        if name in self.given:
            return self.given[name]
        key = self.table.keys[name]
        return key.default if isinstance(key, Key) else Section(key, self.dotted(name), None, self._line, self.report)

    def dotted(self, name: str) -> str:
        return f"{self.path}.{name}" if self.path else name

    def line(self, name: str = "") -> int | None:
        return self.lines.get(name, self._line)

    def values(self) -> dict[str, Any]:
        everything = {name: self[name] for name in self.table.keys}
        return {name: value.values() if isinstance(value, Section) else value for name, value in everything.items()}

    def text_line(self, name: str) -> int:
        """Where a key's text starts: a block (`|`) starts on the next line."""
        node: Any = self.nodes[name]
        return int(node.start_mark.line) + (2 if node.style in ("|", ">") else 1)

    def file_path(self, name: str, environ: Mapping[str, str]) -> str | None:
        """A variable that is not set leaves the default."""
        key = self.table.keys[name]
        assert isinstance(key, Key)
        return self.expand(name, self[name] or "", environ) or expand_path(key.default or "", environ)

    def expand(self, name: str, text: str, environ: Mapping[str, str], base: str = "") -> str | None:
        self.warn_of_variables(name, text)
        return expand_path(text, environ, base)

    def warn_of_variables(self, name: str, text: str) -> None:
        if not VARIABLE.fullmatch(text) and re.search(r"\$[{A-Za-z_]", text):
            message = f"{self.dotted(name)} is used as typed: a variable expands only when it is the whole value"
            self.report.warn(message, self.line(name), "Write $NAME alone, or start the path with ~/.")

    def _read(self, node: yaml.Node) -> None:
        known = {spelling(name): name for name in self.table.keys}
        retired = {spelling(name): advice for name, advice in retired_in(self.path).items()}
        unknown: dict[str, int] = {}
        # The snake_case spelling goes first, and so wins over any other.
        for key, value in sorted(node.value, key=lambda pair: pair[0].value not in self.table.keys):
            typed, line = key.value, key.start_mark.line + 1
            name = known.get(spelling(typed))
            if name and name in self.lines:
                self.report.warn(f"{self.dotted(typed)} is ignored: {name} is given too", line, "Remove one of them.")
            elif name:
                if value.tag != yaml12.NULL:
                    self.lines[name], self.nodes[name] = line, value
                    self._read_key(name, value, line)
            elif advice := retired.get(spelling(typed)):
                self.report.warn(f"{self.dotted(typed)} has no effect", line, advice)
            elif self.table.each:
                self.lines[typed] = line
                self._read_named(self.table.each, typed, value, line)
            elif self.table.open:
                self.lines[typed], self.nodes[typed] = line, value
                self.options[typed] = yaml12.to_python(value)
            elif self.path and (fix := symphony.fix_for(self.dotted(snake_case(typed)))):
                self.report.error(f"{self.path} contains unsupported keys: {typed}", line, fix)
            elif self.path:
                unknown[typed] = line
            elif not (typed.startswith(("x-", ".", "_")) or self._holds_anchor(key, value)):
                fix = symphony.fix_for(snake_case(typed)) or did_you_mean(snake_case(typed), known.values())
                fix = fix or "Check its indentation, or prefix it with x-."
                self.report.warn(f"unknown top-level key {typed} is ignored", line, fix)
        if unknown:
            fixes = dict.fromkeys(suggest(name, self.table.keys) for name in list(unknown)[:10])
            message = f"{self.path} contains unsupported keys: {', '.join(unknown)}"
            self.report.error(message, min(unknown.values()), " ".join(fixes))

    @staticmethod
    def _holds_anchor(key: yaml.Node, value: yaml.Node) -> bool:
        """A block that starts on its key's own line starts with an anchor, and is there to be referred to."""
        is_block = isinstance(value, yaml.CollectionNode) and not value.flow_style
        return is_block and value.start_mark.line == key.start_mark.line

    def _read_key(self, name: str, node: yaml.Node, line: int) -> None:
        key, path = self.table.keys[name], self.dotted(name)
        if isinstance(key, Table):
            if node.tag != yaml12.MAP:
                self.report.error(f"{path} must be a map", line, MAP_FIX)
            self.given[name] = Section(key, path, node, line, self.report)
            return
        try:
            self.given[name] = key.type.read(node)
        except Invalid as invalid:
            is_symphonys = path == "tracker.provider" and node.tag == yaml12.MAP
            self.report.error(f"{path} {invalid}", line, symphony.fix_for(path) if is_symphonys else invalid.fix)

    def _read_named(self, table: Table, name: str, node: yaml.Node, line: int) -> None:
        if node.tag not in (yaml12.MAP, yaml12.NULL):
            fix = did_you_mean(snake_case(name), self.table.keys) or MAP_FIX
            self.report.error(f"{self.dotted(name)} must be a map", line, fix)
            return
        # Only the tracker in use has to be valid, so each keeps its own report until it is chosen.
        report = Report() if self.path == "trackers" else self.report
        self.named[name] = Section(table, self.dotted(name), node, line, report)
