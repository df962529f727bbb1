"""The settings that are still to be converted, those that are done, and the notes for the user.

A value that only moves is written as it was typed, so a hook keeps its layout. Comments go with their keys.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import yaml

from lorenz.workflow import yaml12
from lorenz.workflow.reader import snake_case
from lorenz.workflow.symphony.keys import AGENT_CHOICES, OTHER_AGENTS, REPLACEMENTS, SAME

Topic = Literal["wider", "left_out", "different"]
# The maps whose keys are converted one by one.
SECTIONS = {key.rpartition(".")[0] for key in (*SAME, *REPLACEMENTS, *AGENT_CHOICES)} | {
    *OTHER_AGENTS,
    "tracker.provider",
    "codex.turn_sandbox_policy",
}
# A key or a flag with such a word may have held agents back.
_RESTRAINT = re.compile(
    r"max[-_]|limit|concurren|budget|timeout|allow|deny|access|network|sandbox|polic|approv|permi|guard|gate|admi"
    r"|valid|verif|args|tools|profile|settings",
    re.IGNORECASE,
)
_LINE_BREAK = re.compile("[\n\x85\u2028\u2029]")  # As YAML counts them.


class Note(NamedTuple):
    topic: Topic
    text: str
    line: int | None = None  # In the original.


@dataclass
class Setting:
    """One key of the original."""

    key: str  # Dotted, in snake_case.
    node: yaml.Node
    line: int
    comments: list[str]
    typed: list[str]  # Its lines from the colon on, without the key's indentation.
    remark: str  # The comment at the end of its line.

    @property
    def value(self) -> Any:
        return yaml12.to_python(self.node)

    @property
    def text(self) -> str:
        """A scalar as typed, so that `012e3` stays a name."""
        return str(self.node.value).strip() if isinstance(self.node, yaml.ScalarNode) else ""

    @property
    def items(self) -> Any:
        """Symphony also takes a list as text with commas."""
        return [item.strip() for item in self.text.split(",")] if self.text else self.value


@dataclass
class _Written:
    value: Any = None
    origin: Setting | None = None
    keys: dict[str, "_Written"] = field(default_factory=dict)


class Draft:
    def __init__(self, root: yaml.Node, text: str) -> None:
        """`text` is the file up to the end of its front matter. Raises YamlError."""
        self.pending: dict[str, Setting] = {}
        self.sections: dict[str, Setting] = {}
        self.notes: list[Note] = []
        self._root = _Written()
        self._lines, self._lines_read = _LINE_BREAK.split(text), 0
        self._heading = self._comments_before(root.value[0][0].start_mark.line)
        self._read(root, "")
        self._ending = self._comments_before(len(self._lines))

    def take(self, key: str) -> Setting | None:
        return self.pending.pop(key, None)

    def take_under(self, section: str) -> list[Setting]:
        return [self.pending.pop(key) for key in list(self.pending) if key.startswith(f"{section}.")]

    def put(self, target: str | list[str], value: Any, origin: Setting | None = None) -> None:
        """`target` is a dotted key, or its parts if they may hold dots."""
        entry = self._root
        for name in target.split(".") if isinstance(target, str) else target:
            entry = entry.keys.setdefault(name, _Written())
        entry.value, entry.origin, entry.keys = value, origin, {}

    def note(self, topic: Topic, text: str, about: Setting | None = None) -> None:
        self.notes.append(Note(topic, f"{about.key}: {text}", about.line) if about else Note(topic, text))

    def leave_out(self, setting: Setting, why: str) -> None:
        self.note("left_out", why, setting)

    def leave_out_unknown(self, setting: Setting, flag: str = "") -> None:
        """Leaves out a key, or a flag in it, whose meaning is not known."""
        subject = f"`{flag}`" if flag else "It"
        if _RESTRAINT.search(flag or setting.key):
            self.note("wider", f"{subject} is not carried over, nor is any limit or check that it set.", setting)
        elif flag:
            self.leave_out(setting, f"{subject} is not for the bridge. Write its setting out in `provider_config`.")
        else:
            self.leave_out(setting, "It is a fork's key, whose meaning the import does not know.")

    def front_matter(self, order: tuple[str, ...]) -> str:
        """The new front matter, with its sections in that order."""
        lines = list(self._heading)
        for name in sorted(self._root.keys, key=order.index):
            sources = ("codex", "claude") if name == "agents" else (name,)
            lines += [line for each in sources if each in self.sections for line in self.sections[each].comments]
            lines += _lines_of(name, self._root.keys[name])
        return "\n".join([*lines, *self._ending, ""])

    def _read(self, section: yaml.Node, path: str) -> None:
        for name, node in section.value:
            key, first, last = f"{path}{snake_case(name.value)}", name.start_mark.line, _last_line(node)
            if name.value == "<<":
                raise yaml12.YamlError("a merge key (<<) cannot be converted", first + 1)
            if key in self.pending or key in self.sections:
                raise yaml12.YamlError(f"duplicate key {key}", first + 1)
            head, *rest = self._lines[first : max(first, last) + 1]
            typed = [head[name.end_mark.column :], *(line.removeprefix(" " * name.start_mark.column) for line in rest)]
            after = head[node.end_mark.column :] if node.end_mark.line == first else ""
            remark = after if after.lstrip().startswith("#") else ""
            setting = Setting(key, node, first + 1, self._comments_before(first), typed, remark)
            if key in SECTIONS and node.tag == yaml12.MAP:
                self.sections[key] = setting
                self._read(node, f"{key}.")
            elif node.tag != yaml12.NULL:
                self.pending[key] = setting
            self._lines_read = max(self._lines_read, last + 1)

    def _comments_before(self, line: int) -> list[str]:
        between = [each.strip() for each in self._lines[self._lines_read : line]]
        self._lines_read = max(self._lines_read, line)
        return [each for each in between if each.startswith("#")]


def _last_line(node: Any) -> int:
    """A block ends where the next key starts, and so after that key's comments."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        return _last_line(node.value[-1][1] if node.tag == yaml12.MAP else node.value[-1])
    return int(node.end_mark.line - (node.end_mark.column == 0))


def _lines_of(name: str, written: _Written) -> Iterator[str]:
    origin, key = written.origin, _dump([name])[1:-1]  # On one line, however odd it is.
    yield from origin.comments if origin else ()
    if written.keys:
        yield f"{key}:"
        yield from (line and f"  {line}" for each in written.keys.items() for line in _lines_of(*each))
    elif origin and _reads_as(typed := key + "\n".join(origin.typed).rstrip("\n"), {name: written.value}):
        yield from typed.split("\n")
    else:
        first, *rest = _dump({"key": written.value}).removeprefix("key").split("\n")
        yield from [key + first + (origin.remark if origin else ""), *rest]


def _reads_as(text: str, value: Any) -> bool:
    """Whether the text as typed still gives the value.

    It does not for a changed value, an alias, or a part of a map that is written on one line.
    """
    try:
        node = yaml12.compose(f"{text}\n")
    except yaml12.YamlError:
        return False
    return node is not None and yaml12.to_python(node) == value


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        # PyYAML quotes by YAML 1.1, in which `1e5` is no number.
        needs_quotes = yaml12.plain_tag(data) != yaml12.STR or _LINE_BREAK.search(data)
        return self.represent_scalar(yaml12.STR, data, '"' if needs_quotes else None)


_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(list, lambda dumper, items: dumper.represent_sequence(yaml12.SEQ, items, flow_style=True))


def _dump(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=sys.maxsize).rstrip("\n")
