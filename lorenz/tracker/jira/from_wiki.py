"""The wiki markup of Jira Data Center as ADF, for `from_adf` to read. Pure. What is not known as markup stays text."""

import html
import re
from collections.abc import Iterator
from itertools import groupby

from lorenz.tracker.jira.from_adf import Node

DELIMITERS = {"strong": "*", "em": "_", "strike": "-"}
MARKS = {sign: {"type": kind} for kind, sign in DELIMITERS.items()}
ADDRESS = re.compile(r"(?:https?|ftps?|file)://|mailto:", re.IGNORECASE)
# Code comes first, since nothing within it is markup. A macro that is left open runs to the end.
MACROS = [
    re.compile(rf"(?<![\\{{])\{{({names})(?::([^{{}}\n]*))?\}}(.*?)(?:\{{\1\}}|\Z)", re.DOTALL)
    for names in ("code|noformat", "quote", "panel")
]
PLACEHOLDER = re.compile(r"\0(\d+)\0")  # It stands for a macro, which may span lines within a list's item or a cell.
ITEM = re.compile(r"\s*([*#]{1,20}|-)[ \t]+(.*)", re.DOTALL)
TICK = re.compile(r"\\\[([ xX])\\\](?: |$)")
ONE_LINE = re.compile(r"\s*(?:(h[1-6]|bq)\.(?:\s+|$)(.*)|-{4,}\s*)")
ESCAPE = r"\\[-*_+^~?!#|(){}\[\]]|&\#?\w{1,10};"
CODE = r"\{\{(?:\{\})?(?P<code>(?:\\[{}]|(?!\{\{).)+?)(?:\{\})?\}\}(?!\})"
BRACKETS = r"\[(?P<link>(?:\\.|[^\[\]\\\n]){1,2000}+)\]"
# A comment such as `!rework Mend main.py!` is a command, and no picture.
IMAGE = r"!(?!(?:approve|deny|land|rework)\s)(?P<image>[^\s!|][^!|\n]*\.\w{2,5}|https?://[^\s!|]+)(?:\|[^!|\n]*)?!"
CELL_PART = re.compile(rf"{ESCAPE}|{CODE}|{BRACKETS}|{IMAGE}|(?P<bar>\|+)")
INLINE = re.compile(
    rf"""(?P<line_break>[ ]?\\\\(?:\s|$)|\n)  |  (?P<escape>{ESCAPE})  |  {CODE}  |  {BRACKETS}  |  {IMAGE}
    |  (?P<url>\bhttps?://[^\s<>\[\]{{}}|]*[^\s<>\[\]{{}}|.,;:!?'")*_])
    |  (?P<style>\{{(?:color|anchor)(?::[^{{}}\n]*)?\}})
    |  \{{(?P<braced>[-*_])\}}  |  (?P<signs>\*+|_+|-+)""",
    re.VERBOSE,
)


def from_wiki(markup: str) -> Node:
    macros: list[Node] = []

    def set_aside(found: re.Match[str]) -> str:
        macros.append(_macro(found[1], found[2] or "", found[3], macros))
        return f"\0{len(macros) - 1}\0"

    text = re.sub(r"\r\n?", "\n", markup).replace("\0", "")
    for macro in MACROS:
        text = macro.sub(set_aside, text)
    return _node("doc", _blocks(text, macros))


def _node(kind: str, content: list[Node], /, **attrs: object) -> Node:
    return {"type": kind, "content": content, "attrs": attrs}


def _text(words: str, *marks: Node) -> Node:
    return {"type": "text", "text": words, "marks": list(marks)}


def _macro(name: str, parameters: str, body: str, macros: list[Node]) -> Node:
    """`parameters` are as in `{code:java|title=Main}`."""
    if name in ("code", "noformat"):
        language = re.search(r"(?:^|\|)(?:lang(?:uage)?=)?(?!none\b)([\w#+]+)(?:\||$)", parameters)
        code = body.removeprefix("\n").removesuffix("\n")
        return _node("codeBlock", [_text(code)], language=language[1] if language else "")
    title = re.search(r"(?:^|\|)title=([^|]+)", parameters)
    heading = [_node("paragraph", [_text(title[1], MARKS["*"])])] if title else []
    return _node("blockquote", heading + _blocks(body, macros))


def _blocks(text: str, macros: list[Node]) -> list[Node]:
    blocks: list[Node] = []
    for kind, run in groupby(_entries(text), lambda entry: entry[0]):
        entries = ["\n".join(lines) for _, lines in run]
        if kind == "item":
            blocks += _lists(entries, macros)
        elif kind == "row":
            blocks.append(_node("table", [_row(entry, macros) for entry in entries]))
        elif kind == "line":
            blocks += [block for entry in entries for block in _one_line(entry, macros)]
        else:
            blocks += [block for entry in entries for block in _paragraphs(entry, macros)]
    return blocks


def _entries(text: str) -> list[tuple[str, list[str]]]:
    """Each kind with its lines. Plain text continues a paragraph, a list's item, or a row that is not closed."""
    entries: list[tuple[str, list[str]]] = [("blank", [])]
    for line in text.split("\n"):
        kind, (last_kind, last_lines) = _line_kind(line), entries[-1]
        is_in_row = last_kind == "row" and not last_lines[-1].rstrip().endswith("|")
        continues_text = kind == "text" and last_kind in ("text", "item")
        continues_row = is_in_row and kind in ("text", "item")
        if continues_text or continues_row:
            last_lines.append(line)
        else:
            entries.append((kind, [line]))
    return entries


def _line_kind(line: str) -> str:
    if not line.strip():
        return "blank"
    if ONE_LINE.fullmatch(line):
        return "line"
    if ITEM.match(line):
        return "item"
    return "row" if line.lstrip().startswith("|") else "text"


def _one_line(line: str, macros: list[Node]) -> list[Node]:
    found = ONE_LINE.fullmatch(line)
    if not found or not found[1]:
        return [_node("rule", [])]
    first, *rest = _paragraphs(found[2], macros)
    if found[1] == "bq":
        return [_node("blockquote", [first, *rest])]
    return [_node("heading", first["content"], level=int(found[1][1])), *rest]


def _paragraphs(text: str, macros: list[Node]) -> list[Node]:
    """The first is a paragraph, though it may be empty."""
    parts = enumerate(PLACEHOLDER.split(text))
    return [macros[int(part)] if index % 2 else _node("paragraph", _inlines(part.strip())) for index, part in parts]


def _lists(entries: list[str], macros: list[Node]) -> list[Node]:
    """An item's markers name each list that holds it: `#*` is a bullet within a numbered item."""
    top = _node("doc", [])
    for markers, text in (found.groups() for entry in entries if (found := ITEM.match(entry))):
        parent = top
        for depth, marker in enumerate(markers, 1):
            kind, siblings = "orderedList" if marker == "#" else "bulletList", parent["content"]
            if not siblings or siblings[-1]["type"] != kind:
                siblings.append(_node(kind, []))
            items = siblings[-1]["content"]
            if depth == len(markers):
                items.append(_item(text, macros))
            elif not items:
                items.append(_node("listItem", []))
            parent = items[-1]
    lists: list[Node] = top["content"]
    return lists


def _item(text: str, macros: list[Node]) -> Node:
    if tick := TICK.match(text):
        state = "TODO" if tick[1] == " " else "DONE"
        return _node("blockTaskItem", _paragraphs(text[tick.end() :], macros), state=state)
    return _node("listItem", _paragraphs(text, macros))


def _row(row: str, macros: list[Node]) -> Node:
    row = row.strip()
    bars = [part for part in CELL_PART.finditer(row) if part["bar"]]
    ends = [*(bar.start() for bar in bars[1:]), len(row)]
    cells = [row[bar.end() : end] for bar, end in zip(bars, ends, strict=True)]
    return _node("tableRow", [_node("tableCell", _paragraphs(cell, macros)) for cell in cells if cell])


def _inlines(text: str) -> list[Node]:
    """A delimiter is text until one that closes it comes, on the same line."""
    nodes: list[Node] = []
    opened: dict[str, int] = {}  # Where in `nodes` each delimiter that is still open stands.
    position = 0
    for found in INLINE.finditer(text):
        nodes.append(_text(text[position : found.start()]))
        position, sign = found.end(), found["braced"] or found["signs"]
        before, after = text[found.start() - 1 : found.start()] or " ", text[position : position + 1] or " "
        may_close = found["braced"] or not (before.isspace() or after.isalnum())
        may_open = found["braced"] or not (before.isalnum() or after.isspace())
        if sign in opened and may_close:
            start = opened.pop(sign)
            nodes[start]["text"] = ""
            for node in nodes[start:]:
                node["marks"] = [*node.get("marks", ()), MARKS[sign]]
            opened = {other: at for other, at in opened.items() if at < start}
            continue
        if sign in MARKS and may_open:
            opened[sign] = len(nodes)
        elif found["line_break"]:
            opened = {}
        nodes += _inline(found)
    return list(_joined([*nodes, _text(text[position:])]))


def _inline(found: re.Match[str]) -> list[Node]:
    if found["line_break"]:
        return [{"type": "hardBreak"}]
    if found["code"]:
        return [_text(_unescaped(found["code"]), {"type": "code"})]
    if found["link"]:
        return _link(found["link"]) or [_text("["), *_inlines(found["link"]), _text("]")]
    if name := found["image"]:
        return [_node("media", [], url=name) if ADDRESS.match(name) else _node("media", [], alt=name)]
    if found["url"]:
        return [_text(found["url"], _link_mark(found["url"]))]
    return [] if found["style"] else [_text(_unescaped(found[0]))]


def _link(inside: str) -> list[Node]:
    """Empty if the brackets hold no link, as in `items[0]`."""
    parts = re.split(r"(?<!\\)\|", inside)
    label, target = (parts[0], parts[1].strip()) if parts[1:] else ("", inside.strip())
    if target.startswith("~"):
        return [_node("mention", [], id=target[1:], text=f"@{target[1:]}")]
    if re.fullmatch(r"\^.+\.\w+", target):  # Without an ending, it is rather a pattern such as [^a-z].
        return [_node("media", [], alt=target[1:])]
    if not ADDRESS.match(target):
        return []
    nodes = _inlines(label) or [_text(target)]
    for node in nodes:
        node["marks"] = [*(mark for mark in node.get("marks", ()) if mark["type"] != "link"), _link_mark(target)]
    return nodes


def _link_mark(target: str) -> Node:
    return {"type": "link", "attrs": {"href": target}}


def _unescaped(text: str) -> str:
    return re.sub(ESCAPE, lambda found: found[0][1] if found[0][0] == "\\" else html.unescape(found[0]), text)


def _joined(nodes: list[Node]) -> Iterator[Node]:
    """`from_adf` looks at a character's neighbours to see if it needs escaping, so text must not be in pieces."""
    shown = (node for node in nodes if node.get("text") != "")
    for (kind, marks), run in groupby(shown, lambda node: (node["type"], node.get("marks", []))):
        alike = list(run)
        yield from [_text("".join(node["text"] for node in alike), *marks)] if kind == "text" else alike
