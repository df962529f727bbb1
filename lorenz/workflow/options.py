"""Reads the options that a workflow gives a provider or plug-in, against the table of its keys."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import msgspec
import yaml

from lorenz.model.json_values import Json, dig
from lorenz.model.plugin_bugs import WrongResult, describe_bug, require_instance
from lorenz.sdk import OptionError
from lorenz.workflow import yaml12
from lorenz.workflow.keys import Key, Table
from lorenz.workflow.plugins import PluginError
from lorenz.workflow.provider_keys import BuiltIn
from lorenz.workflow.reader import Section, camel_case, snake_case, spelling
from lorenz.workflow.redaction import names_a_secret
from lorenz.workflow.secrets import Secrets
from lorenz.workflow.values import ANY, ANY_VARIABLE, MAP_FIX, Invalid

T = TypeVar("T")
Entry = tuple[str, yaml.Node, int]  # A key as typed, its value and its line.
# Scripts match these messages as Lorenz 0.1 wrote them, with a tracker's option in camelCase.
_IN_CAMEL_CASE = ("must be a string", "must be a list of strings", "must be a non-negative number")
_HEADER_VALUE = re.compile(r"(\w+ +)?(.+)")


def schema_of(plugin: object) -> Table:
    """What a built-in provider declares, or the same from the attributes that `lorenz.sdk` gives a plug-in."""
    if isinstance(plugin, BuiltIn):
        return plugin.schema
    secret, variables = getattr(plugin, "secret_keys", ()), getattr(plugin, "fallback_env", {})
    names = (*getattr(plugin, "option_keys", ()), *secret, *variables)
    return Table({name: Key(ANY, None, "", secret=name in secret, variable=variables.get(name)) for name in names})


class Options:
    """The options in `sections`, of which the later wins. `path` names them in messages."""

    def __init__(self, sections: Sequence[Section], table: Table, path: str) -> None:
        self.section, self.table, self._path = sections[-1], table, path
        self._lines = {name: line for section in sections for name, line in section.lines.items()}
        self._faults: dict[str, tuple[str, str | None]] = {}  # A message and a fix, by dotted name.
        self._mistyped: set[str] = set()
        layers = [[(typed, each.nodes[typed], each.lines[typed]) for typed in each.options] for each in sections]
        self.values = self._read(table, layers, "")  # Under the table's names. One of a wrong type is left out.
        self.unknown = [name for name in self.values if name not in table.keys]

    def line(self, key: str) -> int | None:
        return self._lines.get(key) or self._lines.get(key.partition(".")[0]) or self.section.line()

    def resolve_declared(self, secrets: Secrets, but: Collection[str]) -> None:
        """Resolves each option that is a secret or has a variable. One that comes to nothing is unset."""
        for dotted, key in self.table.leaves():
            *outer, name = dotted.split(".")
            holder = dig(self.values, *outer)
            resolves = (key.secret or key.variable) and dotted not in but
            if not resolves or not isinstance(holder, dict):
                continue
            value = holder.get(name)
            if outer and isinstance(value, dict):
                holder[name] = {each: self._header(secrets, dotted, each, text) for each, text in value.items()}
            elif isinstance(value, str | None):
                holder[name] = self.resolve(secrets, dotted, value)
                if not holder[name]:
                    del holder[name]

    def resolve_texts(self, secrets: Secrets, names: Iterable[str]) -> None:
        for name in names:
            if isinstance(text := self.values[name], str):
                self.values[name] = self.resolve(secrets, name, text)

    def resolve(self, secrets: Secrets, name: str, text: str | None) -> str | None:
        key = dict(self.table.leaves()).get(name) or Key(ANY, None, "")
        is_secret = key.secret or names_a_secret(name)
        return secrets.resolve(text, f"{self._path}.{name}", self.line(name), secret=is_secret, fallback=key.variable)

    def completed(self, environ: Mapping[str, str]) -> Json:
        """What `configure` is given: no unknown option, and each typed one trimmed, expanded or at its default."""
        return _completed(self.table, self.values, environ)

    def configured(
        self, configure: Callable[[], dict[str, Any]], prefix: str = "", fix: str | None = None
    ) -> dict[str, Any] | None:
        """Reports the faults of type, and those that `configure` raises. None if there is any."""
        report = self.section.report
        for key, (message, type_fix) in self._faults.items():
            report.error(message, self.line(key), type_fix, "dispatch")
        try:
            accepted = _json_dict(configure())
        except Exception as failure:  # A bug in a plug-in fails the load, and must not end the daemon.
            for error in failure.exceptions if isinstance(failure, ExceptionGroup) else [failure]:
                if not isinstance(error, OptionError):
                    message = f"{prefix}checking the options failed: {describe_bug(error)}"
                    report.error(message, self.section.line(), "Tell the plug-in's author.", "dispatch")
                elif not self._is_mistyped(error.key):
                    report.error(f"{prefix}{error}", self.line(error.key), fix, "dispatch")
            return None
        return None if self._faults else accepted

    def _is_mistyped(self, key: str) -> bool:
        """To `configure` such an option seems unset, and its complaint would mislead."""
        return key in self._mistyped or key.partition(".")[0] in self._mistyped

    def _read(self, table: Table, layers: Iterable[list[Entry]], prefix: str) -> Json:
        values = {}
        for name, (_, node, line) in _by_name(table, layers).items():
            dotted = prefix + name
            self._lines[dotted] = line
            try:
                values[name] = self._read_value(table.keys.get(name), node, dotted)
            except Invalid as invalid:
                is_trackers_own = self._path == "tracker" and not prefix
                shown = camel_case(name) if is_trackers_own and str(invalid) in _IN_CAMEL_CASE else dotted
                self._faults[dotted] = f"{self._path}.{shown} {invalid}", invalid.fix
                self._mistyped.add(dotted)
        return values

    def _read_value(self, key: Key | Table | None, node: yaml.Node, dotted: str) -> Any:
        if not isinstance(key, Table):
            value = (key.type if key else ANY).read(node)
            return list(value) if isinstance(value, tuple) else value
        if node.tag != yaml12.MAP:
            raise Invalid("must be a map", MAP_FIX)
        entries = [(name.value, value, name.start_mark.line + 1) for name, value in node.value]
        values = self._read(key, [entries], f"{dotted}.")
        if unknown := ", ".join(name for name in values if name not in key.keys):
            message = f"unsupported {self._path}.{dotted} key(s): {unknown} (known keys: {', '.join(key.keys)})"
            self._faults[dotted] = message, None
        return values

    def _header(self, secrets: Secrets, key: str, name: str, value: object) -> object:
        """A reference may follow a scheme, as in `Token $PAT`. None: it names a variable that is not set."""
        if not isinstance(value, str) or not (parts := _HEADER_VALUE.fullmatch(value.strip())):
            return value
        scheme, text = parts[1] or "", parts[2]
        is_secret = names_a_secret(name) or text.startswith(("$", "op://"))
        resolved = secrets.resolve(text, f"{self._path}.{key}.{name}", self.line(key), secret=is_secret)
        return scheme + resolved if resolved else None


def _by_name(table: Table, layers: Iterable[list[Entry]]) -> dict[str, Entry]:
    """The entry that counts for each option: that of the last layer, and within a layer the one in snake_case."""
    names, chosen = {spelling(name): name for name in table.keys}, {}
    for entries in layers:
        for typed, node, line in sorted(entries, key=lambda entry: entry[0] == snake_case(entry[0])):
            name = names.get(spelling(typed), snake_case(typed))
            if node.tag != yaml12.NULL:
                chosen[name] = typed, node, line
            elif name == "users":  # Its items are all commented out. To take it as absent would admit everyone.
                chosen[name] = typed, yaml.SequenceNode(yaml12.SEQ, []), line
    return chosen


def _completed(table: Table, values: Json, environ: Mapping[str, str]) -> Json:
    completed: Json = {}
    for name, key in table.keys.items():
        if isinstance(key, Table):
            completed[name] = _completed(key, values.get(name, {}), environ)
        elif key.type is not ANY:
            completed[name] = _completed_value(key, values.get(name), environ)
        elif name in values:
            completed[name] = values[name]
    return completed


def _completed_value(key: Key, value: Any, environ: Mapping[str, str]) -> Any:
    def trimmed(text: str) -> str:
        reference = ANY_VARIABLE.fullmatch(text.strip()) if key.expands else None
        return (environ.get(reference[1] or reference[2], "") if reference else text).strip()

    if isinstance(value, list):
        return list(map(trimmed, value))
    if not isinstance(value, str):
        return key.default if value is None else value
    if key.expands and not value:  # As if it were left out. A variable that is not set gives "" instead.
        return key.default
    return trimmed(value) or key.default or ""


def _json_dict(accepted: object) -> Json:
    """What `configure` returned is sent to other processes, which would fail there and not say why."""
    options = require_instance(accepted, dict, "configure")
    try:
        msgspec.json.encode(options)
    except (TypeError, ValueError) as error:
        raise WrongResult("configure", f"a value that is not JSON: {error}") from None
    return options


def find_plugin(find: Callable[[str], T], name: str, section: Section, key: str, prefix: str = "") -> T | None:
    """None if it cannot be used, which is then reported at the key that names it."""
    try:
        return find(name)
    except PluginError as error:
        section.report.error(f"{prefix}{error}", section.line(key), error.fix, "dispatch")
        return None
