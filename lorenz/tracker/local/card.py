"""A card's text: reading it, and edits that leave all else as it was. Pure."""

import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import yaml

from lorenz.model.issue import Comment
from lorenz.model.time import iso
from lorenz.workflow import yaml12

MARKER = "<!-- lorenz:comments -->"
END_MARK = "<!-- lorenz:end -->"  # After a comment of several lines, so that what a person adds is not taken for more.
PRIORITIES = {"1": 1, "2": 2, "3": 3, "4": 4}
PRIORITY_WORDS = {"critical": 1, "urgent": 1, "high": 2, "medium": 3, "normal": 3, "low": 4}

_LINE_END = re.compile(r"\r\n?|\n")
_REST_OF_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)")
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
    # Only other tools' formats have the rest.
    posts: tuple[Comment, ...] = ()  # Comments in the tool's own form.
    created: str = ""  # As typed.
    hold: str = ""  # Why the card is marked as blocked.
    claimed_by: str = ""

    @property
    def comments(self) -> list[str]:
        text = _COMMENTS_HEADING.sub("", self.comment_text).strip()
        parts = (part for chunk in COMMENT_START.split(text) for part in chunk.rsplit(f"\n{END_MARK}", 1))
        posts = [f"- {iso(post.at)} {post.author}: {post.text}" for post in self.posts]
        return posts + [unescaped(comment).strip() for comment in parts if comment.strip()]


def unescaped(comment: str) -> str:
    return _ESCAPED.sub("\n", comment)


def parse(text: str, prefers_title_key: bool = False) -> Card:
    front = _front_matter(text)
    try:
        fields = _fields(text[front.start : front.end])
    except CardError as error:
        error.line += len(_LINE_END.findall(text, 0, front.start))
        raise
    body, *comments = _MARKER_LINE.split(with_lf(text[front.body :]), maxsplit=1)
    heading = next((found for found in _CODE_OR_TITLE.finditer(body) if found["title"] is not None), None)
    title = " ".join(value(text, "title").split())
    if heading and (not title or _heading_stands_for(title, heading, prefers_title_key)):
        title, body = title if title and prefers_title_key else heading["title"], body[heading.end() :]
    return Card(fields, title.strip(), body.strip(), "".join(comments))


def _heading_stands_for(title: str, heading: re.Match[str], prefers_title_key: bool) -> bool:
    """Whether the description starts below the heading, on a card that also has a `title` key."""
    is_first = not heading.string[: heading.start()].strip()
    return is_first and (not prefers_title_key or heading["title"].casefold().split() == title.casefold().split())


def value(text: str, *keys: str) -> str:
    """The text of the first of these keys that a good card has."""
    found = _keys_of(text)
    nodes = (found.get(_plain(key)) for key in keys)
    texts = (node.value.strip() for node in nodes if isinstance(node, yaml.ScalarNode) and node.tag != yaml12.NULL)
    return next(texts, "")


def dependencies(text: str) -> tuple[str, ...]:
    """What a good card has under other tools' names for `blocked_by`."""
    keys = _keys_of(text)
    return (*_names("dependencies", keys.get("dependencies")), *_names("depends_on", keys.get("dependson")))


def render(fields: Fields, title: str, description: str) -> str:
    check_new(fields, title, description)
    keys = {
        "status": scalar(fields.status.strip()),
        "priority": str(fields.priority or ""),
        "labels": scalars(fields.labels),
        "blocked_by": scalars(fields.blocked_by),
    }
    return assemble(keys, f"# {title.strip()}", description)


def check_new(fields: Fields, title: str, description: str) -> None:
    if _MARKER_LINE.search(with_lf(description)):
        raise CardError(f"the body has the line {MARKER}, which starts a card's comments. Put it in backticks.")
    if fields.priority not in (None, *PRIORITIES.values()):
        raise CardError("the priority must be 1 (urgent), 2, 3 or 4.")
    one_line("status", fields.status)
    one_line("title", title)


def assemble(keys: Mapping[str, str | Sequence[str]], *paragraphs: str) -> str:
    """A card's text. Each value is YAML already, and an empty one is left out."""
    lines = []
    for key, given in keys.items():
        if given and isinstance(given, str):
            lines.append(f"{key}: {given}")
        elif given:
            lines += [f"{key}:", *(f"  - {item}" for item in given)]
    parts = ["\n".join(["---", *lines, "---"]), *(with_lf(paragraph).strip() for paragraph in paragraphs)]
    return "\n\n".join(filter(None, parts)) + "\n"


def with_status(text: str, status: str) -> str:
    status = one_line("status", status)
    card, front = parse(text), _front_matter(text)
    if card.fields.status == status:
        return text
    start, end = _span(text, front, _keys_of(text)["status"])
    edited = text[:start] + scalar(status) + text[end:]
    try:
        if parse(edited) == card._replace(fields=card.fields._replace(status=status)):
            return edited
    except CardError:
        pass
    raise CardError(
        "has a status that other keys share through a YAML anchor. Write it as plain text, such as `status: Todo`.",
        len(_LINE_END.findall(text, 0, start)) + 1,
    )


def with_dates(text: str, dates: Mapping[str, str | None]) -> str:
    """Each is YAML already, and None removes its key. Front matter that is not a key to a line keeps its old dates."""
    for key, date in dates.items():
        front, node = _front_matter(text), _keys_of(text).get(_plain(key))
        start, end = _span(text, front, node) if node else (front.end, front.end)
        if not node:
            edited = text[:start] + with_line_ends_of(text, f"{key}: {date}\n" if date else "") + text[end:]
        elif date:
            edited = text[:start] + (date if start < end else f" {date}") + text[end:]
        else:
            edited = text[: max(map(text[:start].rfind, "\r\n")) + 1] + _REST_OF_LINE.sub("", text[end:], count=1)
        with suppress(CardError):
            if parse(edited) == parse(text) and _keys_of(edited).keys() >= _keys_of(text).keys() - {_plain(key)}:
                text = edited
    return text


def _span(text: str, front: yaml12.FrontMatter, node: yaml.Node) -> tuple[int, int]:
    start = front.start + node.start_mark.index
    return start, start + len(text[start : front.start + node.end_mark.index].rstrip())


def with_comment(text: str, at: str, author: str, body: str) -> str:
    parse(text)
    front = _front_matter(text)
    rest = with_lf(text[front.body :])
    added = "" if text.endswith(("\n", "\r")) else "\n"
    if not _MARKER_LINE.search(rest):
        added += "" if rest.endswith("\n\n") else "\n"
        added += f"{MARKER}\n## Comments\n"
    body = _NEEDS_ESCAPE.sub("\n\\\\", with_lf(body).strip())
    added += f"- {at} {author}: {body}\n" + (f"{END_MARK}\n" if "\n" in body else "")
    return text + with_line_ends_of(text, added)


def with_line_ends_of(text: str, added: str) -> str:
    ending = _LINE_END.search(text)
    return added.replace("\n", ending[0] if ending else "\n")


def _front_matter(text: str) -> yaml12.FrontMatter:
    try:
        front = yaml12.split_front_matter(text)
    except yaml12.YamlError as error:
        raise CardError("has no --- line to close its front matter. Add one after the keys.", error.line) from None
    if not front:
        raise MissingStatus(fix="Start the file with the three lines `---`, `status: Todo` and `---`.")
    return front


@lru_cache(maxsize=128)  # Most cards of a large board have the same front matter.
def _fields(source: str) -> Fields:
    keys = _keys(source)
    status, priority = keys.get("status"), keys.get("priority")
    if status and not isinstance(status, yaml.ScalarNode):
        raise CardError("has a 'status' that is not text. Write one name, such as `status: Todo`.", _line(status))
    if not status or status.tag == yaml12.NULL or not status.value.strip():
        raise MissingStatus(_line(status) if status else 1)
    labels = _names("labels", keys.get("labels"))
    if "labels" not in keys:
        with suppress(CardError):  # A card may use this key for something of its own.
            labels = _names("tags", keys.get("tags"))
    rank = priority.value.strip().lower() if isinstance(priority, yaml.ScalarNode) else ""
    return Fields(
        status=status.value.strip(),
        labels=labels,
        priority=PRIORITIES.get(rank) or PRIORITY_WORDS.get(rank),
        blocked_by=_names("blocked_by", keys.get("blockedby")),
    )


def _keys_of(text: str) -> Mapping[str, yaml.Node]:
    front = _front_matter(text)
    return _keys(text[front.start : front.end])


@lru_cache(maxsize=128)  # A card is asked for several keys, and YAML is the slow part.
def _keys(source: str) -> Mapping[str, yaml.Node]:
    """The keys of the front matter, by their plain names."""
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
    for key, node in root.value if root else ():
        name = _plain(key.value)
        if name in keys and name in ("status", "labels", "priority", "blockedby"):
            raise CardError(f"gives '{key.value}' twice, in different spellings. Remove one.", _line(key))
        keys.setdefault(name, node)
    return keys


def _plain(key: str) -> str:
    return key.lower().replace("_", "").replace("-", "").replace(" ", "")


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


def flow_list(names: Sequence[str]) -> str:
    return f"[{', '.join(scalars(names))}]"


def scalars(names: Sequence[str]) -> list[str]:
    return [scalar(name.strip()) for name in names if name.strip()]


def scalar(text: str) -> str:
    """A text as YAML. It has no quotes if it reads back the same both after a key and inside brackets."""
    try:
        root = yaml12.compose(f"a: {text}\nb: [{text}]\n") if text.isprintable() else None
        if root and yaml12.to_python(root) == {"a": text, "b": [text]}:
            return text
    except yaml12.YamlError:
        pass
    return quoted(text)


def quoted(text: str) -> str:
    dumped = yaml.safe_dump(text, default_style='"', allow_unicode=True, width=sys.maxsize)
    return dumped.rstrip("\n").replace("\N{NO-BREAK SPACE}", "\\_")


def one_line(name: str, text: str) -> str:
    if len(text.strip().splitlines()) != 1:
        raise CardError(f"the {name} must be one line of text.")
    return text.strip()


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1
