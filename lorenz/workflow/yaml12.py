"""YAML 1.2 and front matter, for workflows and board cards.

libyaml parses. The nodes are put together here, because its own composer follows YAML 1.1 (`no` is false), accepts
duplicate keys and overflows the C stack on deep nesting. A scalar node's `value` is always the text as typed.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

MAX_DEPTH = 64
MAX_NODES = 100_000  # With every alias expanded.
MAX_TEXT = 8_000_000  # Likewise, in characters.

NULL, BOOL, INT, FLOAT, STR, SEQ, MAP = (
    f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float", "str", "seq", "map")
)
_CORE_SCHEMA = {
    NULL: re.compile(r"~|null|Null|NULL|"),
    BOOL: re.compile(r"true|True|TRUE|false|False|FALSE"),
    INT: re.compile(r"[-+]?[0-9]{1,300}|0o[0-7]{1,300}|0x[0-9a-fA-F]{1,300}"),
    FLOAT: re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)"),
}
_FENCE = r"---[^\S\r\n]*+(?:\r\n|\r|\n|\Z)"
_OPENING_FENCE = re.compile(rf"[\ufeff\s]*+{_FENCE}")
_CLOSING_FENCE = re.compile(rf"(?<=[\r\n]){_FENCE}")


class YamlError(yaml.YAMLError):
    """`line` counts from 1, in the text that was given. The message quotes no value."""

    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line


class YamlTooLarge(YamlError):
    FIX = "Nest less, and repeat less with aliases."


class FrontMatter(NamedTuple):
    """Offsets into the file's text: the YAML is `text[start:end]` and the rest is `text[body:]`."""

    start: int
    end: int
    body: int


def split_front_matter(text: str) -> FrontMatter | None:
    """None if no fence opens the text. A BOM, blank lines before it and any kind of line ending are fine."""
    opening = _OPENING_FENCE.match(text)
    if not opening:
        return None
    closing = _CLOSING_FENCE.search(text, opening.end())
    if not closing:
        raise YamlError("the front matter has no closing --- line", len(opening[0].splitlines()))
    return FrontMatter(opening.end(), closing.start(), closing.end())


def compose(text: str) -> yaml.Node | None:
    """The document's root, or None if there are only blanks and comments. Raises YamlError."""
    events = yaml.parse(text, Loader=yaml.CSafeLoader)
    root = None
    try:
        for event in events:
            if isinstance(event, yaml.NodeEvent):
                if root:
                    raise _error("there is more than one YAML document", event)
                root = _Composer(events).node(event, 0)
    except yaml.MarkedYAMLError as error:
        # An unclosed quote or bracket is noticed at the end of the text, far from the cause.
        opened = error.context_mark if re.search("flow (seq|map)|quoted|simple key", error.context or "") else None
        mark = opened or error.problem_mark
        message = " ".join(filter(None, (error.problem, error.context)))
        raise YamlError(message, mark.line + 1 if mark else 1) from None
    except yaml.reader.ReaderError as error:
        raise YamlError(error.reason, text.encode()[: error.position].count(b"\n") + 1) from None
    return root


def to_python(node: yaml.Node) -> Any:
    """A JSON value. Keys are text as typed."""
    if isinstance(node, yaml.MappingNode):
        return {key.value: to_python(value) for key, value in node.value}
    if isinstance(node, yaml.SequenceNode):
        return [to_python(item) for item in node.value]
    text = node.value
    if node.tag == INT:
        return int(text, 0 if text[:2] in ("0o", "0x") else 10)
    if node.tag == FLOAT:
        return float(text.replace(".", "") if text[-1].isalpha() else text)
    if node.tag == BOOL:
        return text.lower() == "true"
    return None if node.tag == NULL else text


def plain_tag(text: str) -> str:
    """What the text would be without quotes."""
    return next((tag for tag, pattern in _CORE_SCHEMA.items() if pattern.fullmatch(text)), STR)


def _error(message: str, at: Any, kind: type[YamlError] = YamlError) -> YamlError:
    return kind(message, at.start_mark.line + 1)


class _Composer:
    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, yaml.Node] = {}
        self._nodes = self._text = 0

    def node(self, event: Any, depth: int) -> yaml.Node:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _error("an alias (*) names no earlier anchor; quote a value that starts with *", event)
            self._charge(self._anchors[event.anchor], depth, event)
            return self._anchors[event.anchor]
        marks = event.start_mark, event.end_mark
        node: yaml.Node
        if isinstance(event, yaml.ScalarEvent):
            tag = plain_tag(event.value) if event.implicit[0] or event.tag in _CORE_SCHEMA else STR
            node = yaml.ScalarNode(tag, event.value, *marks, style=event.style)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = yaml.SequenceNode(SEQ, [], *marks, flow_style=event.flow_style)
        else:
            node = yaml.MappingNode(MAP, [], *marks, flow_style=event.flow_style)
        self._charge(node, depth, event)
        if node.tag in (SEQ, MAP):
            items = []
            while not isinstance(child := next(self._events), yaml.CollectionEndEvent):
                items.append(self.node(child, depth + 1))
            node.value, node.end_mark = items if node.tag == SEQ else _pairs(items), child.end_mark
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _charge(self, node: yaml.Node, depth: int, event: Any) -> None:
        self._nodes += 1
        if isinstance(node, yaml.ScalarNode):
            self._text += len(node.value)
        if depth > MAX_DEPTH:
            raise _error(f"nesting is deeper than {MAX_DEPTH} levels", event, YamlTooLarge)
        if self._nodes > MAX_NODES or self._text > MAX_TEXT:
            message = f"there are more than {MAX_NODES} values or {MAX_TEXT} characters, counting aliases"
            raise _error(message, event, YamlTooLarge)
        if node.tag in (SEQ, MAP):
            for child in node.value if node.tag == SEQ else (part for pair in node.value for part in pair):
                self._charge(child, depth + 1, event)


def _pairs(items: list[yaml.Node]) -> list[tuple[yaml.Node, yaml.Node]]:
    seen = set()
    for key in items[::2]:
        if not isinstance(key, yaml.ScalarNode):
            raise _error("a key must be text; quote a value that starts with {{", key)
        if key.value in seen:
            raise _error(f"duplicate key {key.value}", key)
        seen.add(key.value)
    return list(zip(items[::2], items[1::2], strict=True))
