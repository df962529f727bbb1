"""ADF as Markdown that `to_adf` reads back the same. Pure. A node that Markdown has no form for gives its text."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import takewhile
from typing import Any
from urllib.parse import quote

Node = dict[str, Any]

MENTION = "accountid:"  # `[@Ada](accountid:5b10)` mentions that account.
DELIMITERS = {"strong": "**", "em": "*", "strike": "~~"}
LISTS = {"bulletList": "-*", "taskList": "-*", "decisionList": "-*", "orderedList": ".)"}
AUTOLINK = re.compile(r"https?://[\w.~:/?#@!$&'()*+,;=%-]+", re.ASCII)
# Only what would be read as syntax is escaped: this text goes into prompts, where `a_b * c[0]` must stay as typed.
SYNTAX = re.compile(
    r"""\\(?![^\W_]|[ ].)  |  `  |  (?<![ ])\*|\*(?![ ])  |  (?<![^\W_])_|_(?![^\W_])  |  (?<![^~])~|~(?![^~])
    |  (?<=\])[(:]  |  <(?=[^\s<>:@]*+[:@][^\s<>]*+(?:>|$))  |  &(?=\#?\w+;)""",
    re.VERBOSE,
)
BLOCK_START = re.compile(
    r"^(\d{1,9}(?=[.)](?: |$))|(?=\#{1,6}(?: |$)|>|[-+*](?: |$)|[-=|:][-=|: ]*$|\[[ xX]\](?: |$)))", re.MULTILINE
)


def from_adf(document: Any) -> str:
    """A string, as some servers send, passes through."""
    if isinstance(document, dict):
        return _blocks(_children(document))
    return document if isinstance(document, str) else ""


def _children(node: Node) -> list[Node]:
    return node.get("content") or []


def _attr(node: Node, name: str, default: Any = "") -> Any:
    value = (node.get("attrs") or {}).get(name)
    return default if value is None else value


def _blocks(nodes: Sequence[Node], in_item: bool = False) -> str:
    text, previous, alternate = "", "", False
    for node in nodes:
        kind = node.get("type", "")
        # Two lists in a row would merge into one, unless their markers differ.
        alternate = kind == previous and not alternate
        if block := _list(node, LISTS[kind][alternate]) if kind in LISTS else _block(node):
            is_tight = in_item and previous == "paragraph" and re.match(r"(-|1\.) \S", block)
            gap = "\n" if is_tight else "\n\n"
            text += gap + block if text else block
            previous = kind
    return text


def _block(node: Node) -> str:
    children = _children(node)
    match node.get("type"):
        case "paragraph" | "caption":
            return _paragraph(children)
        case "heading":
            title = re.sub(r"(?<!\S)(?=#+$)", r"\\", _inlines(children).replace("\n", " ").strip())
            return f"{'#' * min(int(_attr(node, 'level', 1)), 6)} {title}".rstrip()
        case "codeBlock":
            code = "".join(child.get("text", "") for child in children)
            fence = _backticks(code, 3)
            return f"{fence}{_attr(node, 'language')}\n{code}\n{fence}"
        case "blockquote" | "panel":
            return "\n".join(f"> {line}" if line else ">" for line in _blocks(children).split("\n"))
        case "rule":
            return "---"
        case "table":
            return _table([[_cell(cell) for cell in _children(row)] for row in children])
        case "expand" | "nestedExpand":
            label = {"type": "text", "text": _attr(node, "title"), "marks": [{"type": "strong"}]}
            return _blocks([{"type": "paragraph", "content": [label]}, *children])
    return _blocks(children) if children else _paragraph([node])


def _paragraph(nodes: Sequence[Node]) -> str:
    lines = (line.strip() for line in _inlines(nodes).split("\n"))
    return BLOCK_START.sub(r"\1\\", "\n".join(filter(None, lines)))


def _list(node: Node, sign: str) -> str:
    lines = []
    for number, item in enumerate(_children(node), int(_attr(node, "order", 1))):
        marker = f"{number}{sign} " if node["type"] == "orderedList" else f"{sign} "
        kind, children = item.get("type"), _children(item)
        if kind == "taskList":
            marker, body = "  ", _list(item, "-")
        else:
            body = _paragraph(children) if kind in ("taskItem", "decisionItem") else _blocks(children, in_item=True)
        if kind in ("taskItem", "blockTaskItem"):
            body = f"[{'x' if _attr(item, 'state') == 'DONE' else ' '}] {body}".rstrip()
        lines.append((marker + re.sub(r"\n(?=.)", "\n" + " " * len(marker), body)).rstrip())
    return "\n".join(lines)


def _cell(cell: Node) -> str:
    parts = (
        _inlines(_children(block)) if block.get("type") == "paragraph" else _blocks([block])
        for block in _children(cell)
    )
    return "\n".join(parts).strip().replace("|", r"\|").replace("\n", "<br>")


def _table(rows: list[list[str]]) -> str:
    width = max(map(len, rows), default=0)
    lines = [*rows[:1], ["---"] * width, *rows[1:]] if width else []
    return "\n".join(f"| {' | '.join(row + [''] * (width - len(row)))} |" for row in lines)


def _inlines(nodes: Sequence[Node], opened: Sequence[Node] = ()) -> str:
    """Each node lists its own marks, while Markdown opens a mark once for a whole run of nodes."""
    text, index, closed_on_punctuation = "", 0, False
    while index < len(nodes):
        marks = [
            mark
            for mark in nodes[index].get("marks") or ()
            if mark not in opened and (mark.get("type") == "link" or mark.get("type") in DELIMITERS)
        ]
        runs: list[tuple[list[Node], Node]] = [(_run(nodes, index, mark), mark) for mark in marks]
        run, mark = max(runs or [([nodes[index]], {})], key=lambda pair: len(pair[0]))
        index += len(run)
        if not mark:
            piece = _inline(run[0], in_link=any(mark["type"] == "link" for mark in opened))
        elif mark["type"] == "link":
            piece = _link(_inlines(run, [*opened, mark]), mark, run)
        else:
            inner, delimiter = _inlines(run, [*opened, mark]), DELIMITERS[mark["type"]]
            piece = re.sub(r"(?s)\S(.*\S)?", rf"{delimiter}\g<0>{delimiter}", inner, count=1)
            # A delimiter between a letter and punctuation is plain text, unless the letter is spelt as an entity.
            if re.match(r"[^\w\s]|_", inner) and text[-1:].isalnum():
                text = f"{text[:-1]}&#{ord(text[-1])};"
        if text.endswith("!") and piece.startswith("["):  # Together they would start an image.
            text = f"{text[:-1]}\\!"
        if closed_on_punctuation and piece[:1].isalnum():
            piece = f"&#{ord(piece[0])};{piece[1:]}"
        closed_on_punctuation = mark.get("type") in DELIMITERS and bool(re.search(r"([^\w\s]|_)\Z", inner))
        text += piece
    return text


def _run(nodes: Sequence[Node], start: int, mark: Node) -> list[Node]:
    rest = (nodes[index] for index in range(start, len(nodes)))  # A slice would copy them all, for every run.
    return list(takewhile(lambda node: mark in (node.get("marks") or ()), rest))


def _link(label: str, mark: Node, run: Sequence[Node] = ()) -> str:
    target, title = str(_attr(mark, "href")), str(_attr(mark, "title"))
    is_bare = not label or [(node.get("text"), node.get("marks")) for node in run] == [(target, [mark])]
    if is_bare and not title and AUTOLINK.fullmatch(target):
        return f"<{target}>"
    address = re.sub(r"[()\\]|&(?=#?\w+;)", r"\\\g<0>", re.sub(r"[\s<>]", lambda found: quote(found[0]), target))
    quoted = ' "{}"'.format(re.sub(r'["\\]', r"\\\g<0>", title)) if title else ""
    return f"[{label or _escape(target, in_link=True)}]({address}{quoted})"


def _inline(node: Node, in_link: bool) -> str:
    match node.get("type"):
        case "text" if {"type": "code"} in (node.get("marks") or ()):
            code = node.get("text", "")
            pad = " " if re.search(r"^`|`$|^ [^\S\n]*+\S.* $", code) else ""
            return f"{_backticks(code, 1)}{pad}{code}{pad}{_backticks(code, 1)}"
        case "hardBreak":
            return "\n"
        case "mention":
            name = _escape(_attr(node, "text") or "@", in_link=True)
            return f"[{name}]({MENTION}{quote(_attr(node, 'id'), safe=':')})"
        case "date":
            return datetime.fromtimestamp(int(_attr(node, "timestamp")) / 1000, UTC).date().isoformat()
        case _ if url := _attr(node, "url"):
            return _link(_escape(_attr(node, "alt"), in_link=True), {"attrs": {"href": url}})
        case "media" | "mediaInline":
            return _escape(f"(attachment: {_attr(node, 'alt') or _attr(node, 'id')})", in_link)
    return _escape(node.get("text") or _attr(node, "text") or _attr(node, "shortName"), in_link)


def _escape(text: str, in_link: bool) -> str:
    escaped = SYNTAX.sub(r"\\\g<0>", text)
    return re.sub(r"[\[\]]", r"\\\g<0>", escaped) if in_link else escaped


def _backticks(code: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", code))])
