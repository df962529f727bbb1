"""A card's text: reading it, and edits that leave all else as it was. Pure."""

import re
import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import yaml

from lorenz.workflow import yaml12

MARKER = "<!-- lorenz:comments -->"
END_MARK = "<!-- lorenz:end -->"  # After a comment of several lines, so that what a person adds is not taken for more.
PRIORITIES = {"1": 1, "2": 2, "3": 3, "4": 4}

_LINE_END = re.compile(r"\r\n?|\n")
_MARKER_LINE = re.compile(r"^[ \t]*<!--[ \t]*lorenz:comments[ \t]*-->[ \t]*$", re.I | re.M)
_COMMENTS_HEADING = re.compile(r"\A\s*## Comments[ \t]*$", re.I | re.M)
_CODE_OR_TITLE = re.compile(r"^(```|~~~)(?s:.*?)(?:^\1|\Z)|^#[^\S\n](?P<title>.*)", re.M)
_STAMP = r"- \d{4}-\d\d-\d\dT\d\d:\d\d\S* "
COMMENT_START = re.compile(rf"\n(?={_STAMP})")
# A line of a comment that looks like the start of another gains a backslash, which reading takes off again.
_NEEDS_ESCAPE = re.compile(rf"\n(?=\\*{_STAMP})")
_ESCAPED = re.compile(rf"\n\\(?=\\*{_STAMP})")


class CardError(Exception):
    """`line` counts from 1. The message gives the cause and the fix."""

    def __init__(self, message: str, line: int = 1) -> None:
        super().__init__(message)
        self.line = line


class MissingStatus(CardError):
    def __init__(self, line: int = 1, fix: str = "Add a line such as `status: Todo`.") -> None:
        super().__init__(f"is missing required 'status'. {fix}", line)


class Fields(NamedTuple):
    status: str
    labels: tuple[str, ...] = ()
    priority: int | None = None
    blocked_by: tuple[str, ...] = ()


class Card(NamedTuple):
    fields: Fields
    title: str
    description: str
    comment_text: str = ""

    @property
    def comments(self) -> list[str]:
        text = _COMMENTS_HEADING.sub("", self.comment_text).strip()
        parts = (part for chunk in COMMENT_START.split(text) for part in chunk.rsplit(f"\n{END_MARK}", 1))
        return [unescaped(comment).strip() for comment in parts if comment.strip()]


def unescaped(comment: str) -> str:
    return _ESCAPED.sub("\n", comment)


def parse(text: str) -> Card:
    front = _front_matter(text)
    try:
        fields = _fields(text[front.start : front.end])
    except CardError as error:
        error.line += len(_LINE_END.findall(text, 0, front.start))
        raise
    body, *comments = _MARKER_LINE.split(_with_lf(text[front.body :]), maxsplit=1)
    heading = next((found for found in _CODE_OR_TITLE.finditer(body) if found["title"] is not None), None)
    title, description = (heading["title"], body[heading.end() :]) if heading else ("", body)
    return Card(fields, title.strip(), description.strip(), *comments)


def render(fields: Fields, title: str, description: str) -> str:
    description = _with_lf(description).strip()
    if _MARKER_LINE.search(description):
        raise CardError(f"the body has the line {MARKER}, which starts a card's comments. Put it in backticks.")
    if fields.priority not in (None, *PRIORITIES.values()):
        raise CardError("the priority must be 1 (urgent), 2, 3 or 4.")
    lines = [f"status: {_scalar(one_line('status', fields.status))}"]
    if fields.priority:
        lines.append(f"priority: {fields.priority}")
    for key, names in (("labels", fields.labels), ("blocked_by", fields.blocked_by)):
        if items := [f"  - {_scalar(name.strip())}" for name in names if name.strip()]:
            lines += [f"{key}:", *items]
    parts = ["\n".join(["---", *lines, "---"]), f"# {one_line('title', title)}", description]
    return "\n\n".join(filter(None, parts)) + "\n"


def with_status(text: str, status: str) -> str:
    status = one_line("status", status)
    card, front = parse(text), _front_matter(text)
    if card.fields.status == status:
        return text
    node = _keys(text[front.start : front.end])["status"]
    start = front.start + node.start_mark.index
    end = start + len(text[start : front.start + node.end_mark.index].rstrip())
    edited = text[:start] + _scalar(status) + text[end:]
    try:
        if parse(edited) == card._replace(fields=card.fields._replace(status=status)):
            return edited
    except CardError:
        pass
    raise CardError(
        "has a status that other keys share through a YAML anchor. Write it as plain text, such as `status: Todo`.",
        len(_LINE_END.findall(text, 0, start)) + 1,
    )


def with_comment(text: str, at: str, author: str, body: str) -> str:
    parse(text)
    front, ending = _front_matter(text), _LINE_END.search(text)
    rest = _with_lf(text[front.body :])
    added = "" if text.endswith(("\n", "\r")) else "\n"
    if not _MARKER_LINE.search(rest):
        added += "" if rest.endswith("\n\n") else "\n"
        added += f"{MARKER}\n## Comments\n"
    body = _NEEDS_ESCAPE.sub("\n\\\\", _with_lf(body).strip())
    added += f"- {at} {author}: {body}\n" + (f"{END_MARK}\n" if "\n" in body else "")
    return text + added.replace("\n", ending[0] if ending else "\n")


def _front_matter(text: str) -> yaml12.FrontMatter:
    try:
        front = yaml12.split_front_matter(text)
    except yaml12.YamlError as error:
        raise CardError("has no --- line to close its front matter. Add one after the keys.", error.line) from None
    if not front:
        raise MissingStatus(fix="Start the file with the three lines `---`, `status: Todo` and `---`.")
    return front


@lru_cache(maxsize=128)  # Most cards of a large board have the same front matter, and YAML is the slow part.
def _fields(source: str) -> Fields:
    keys = _keys(source)
    status, priority = keys.get("status"), keys.get("priority")
    if status and not isinstance(status, yaml.ScalarNode):
        raise CardError("has a 'status' that is not text. Write one name, such as `status: Todo`.", _line(status))
    if not status or status.tag == yaml12.NULL or not status.value.strip():
        raise MissingStatus(_line(status) if status else 1)
    return Fields(
        status=status.value.strip(),
        labels=_names("labels", keys.get("labels")),
        priority=PRIORITIES.get(priority.value.strip()) if isinstance(priority, yaml.ScalarNode) else None,
        blocked_by=_names("blocked_by", keys.get("blockedby")),
    )


def _keys(source: str) -> dict[str, yaml.Node]:
    """Lorenz's keys, with case and separators taken out."""
    try:
        root = yaml12.compose(source.replace("\N{NO-BREAK SPACE}", " "))  # Pasted from a page, it looks the same.
    except yaml12.YamlTooLarge as error:
        raise CardError(f"has too much front matter: {error}. {error.FIX}", error.line) from None
    except yaml12.YamlError as error:
        fix = "Indent with spaces, give each key once, and quote a value that has special characters."
        raise CardError(f"has front matter that is not valid YAML: {error}. {fix}", error.line) from None
    if root and not isinstance(root, yaml.MappingNode):
        raise MissingStatus(_line(root), "Write each key as in `status: Todo`, with a space after the colon.")
    keys: dict[str, yaml.Node] = {}
    for key, value in root.value if root else ():
        name = key.value.lower().replace("_", "").replace("-", "").replace(" ", "")
        if name in keys:
            raise CardError(f"gives '{key.value}' twice, in different spellings. Remove one.", _line(key))
        if name in ("status", "labels", "priority", "blockedby"):
            keys[name] = value
    return keys


def _names(key: str, node: yaml.Node | None) -> tuple[str, ...]:
    if not node or node.tag == yaml12.NULL:
        return ()
    names: Sequence[str]
    if isinstance(node, yaml.ScalarNode):
        names = node.value.split(",")
    else:
        names = [_name(key, item) for item in (node.value if isinstance(node, yaml.SequenceNode) else [node])]
    return tuple(name.strip() for name in names if name.strip())


def _name(key: str, item: yaml.Node) -> str:
    # YAML takes an unquoted `- Lorenz: backend` for a map, but whoever typed it meant one label.
    is_pair = isinstance(item, yaml.MappingNode) and len(item.value) == 1
    parts = item.value[0] if is_pair else [item]
    if not all(isinstance(part, yaml.ScalarNode) for part in parts):
        raise CardError(f"has an entry in '{key}' that is not text. Write a flat list: `{key}: [a, b]`.", _line(item))
    return ": ".join(part.value for part in parts)


def _scalar(text: str) -> str:
    """Bare if that reads back the same both after a key and inside brackets."""
    try:
        root = yaml12.compose(f"a: {text}\nb: [{text}]\n") if text.isprintable() else None
        if root and yaml12.to_python(root) == {"a": text, "b": [text]}:
            return text
    except yaml12.YamlError:
        pass
    quoted = yaml.safe_dump(text, default_style='"', allow_unicode=True, width=sys.maxsize)
    return quoted.rstrip("\n").replace("\N{NO-BREAK SPACE}", "\\_")


def one_line(name: str, text: str) -> str:
    if len(text.strip().splitlines()) != 1:
        raise CardError(f"the {name} must be one line of text.")
    return text.strip()


def _with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1
