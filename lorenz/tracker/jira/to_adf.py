"""Markdown as the Atlassian Document Format (ADF). Pure.

ADF nests less freely than Markdown. What can't stand where it was written is flattened, and its text is kept.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any
from urllib.parse import unquote
from uuid import uuid4

from markdown_it.tree import SyntaxTreeNode as Syntax

from lorenz.model.markdown import markdown_parser
from lorenz.tracker.jira.from_adf import MENTION, Node

MAX_NESTING = 100
TICK = re.compile(r"\[([ xX])\](?:[ \t]+|$|(?=\n))")
BARE_URL = re.compile(r"""(\bhttps?://[^\s<>]*[^\s<>.,;:!?'")\]])""")
MARKS = {"strong": "strong", "em": "em", "s": "strike"}


def to_adf(markdown: str) -> Node:
    tokens = markdown_parser(MAX_NESTING).parse(markdown)
    if any(token.level >= MAX_NESTING - 1 for token in tokens):  # The parser would drop the rest without a word.
        raise ValueError(f"the Markdown nests lists or quotes too deeply: at most {MAX_NESTING // 2 - 1} levels")
    try:
        return {"type": "doc", "version": 1, "content": _blocks(Syntax(tokens).children, "doc")}
    except RecursionError:  # The parser's own limit does not cover emphasis.
        raise ValueError("the Markdown nests emphasis too deeply: put long rows of * or _ in a code block") from None


def _node(kind: str, content: Iterable[Node] = (), /, **attrs: Any) -> Node:
    parts = {"type": kind, "attrs": attrs, "content": list(content)}
    return {key: value for key, value in parts.items() if value}


def _blocks(blocks: Iterable[Syntax], parent: str) -> list[Node]:
    return [node for block in blocks for node in _block(block, parent)] or [_node("paragraph")]


def _block(block: Syntax, parent: str) -> Iterator[Node]:
    match block.type:
        case "paragraph":
            yield _node("paragraph", _line(block))
        case "heading" if parent == "doc":
            yield _node("heading", _line(block), level=int(block.tag[1]))
        case "heading":
            yield _node("paragraph", _inlines(block.children, [_node("strong")]))
        case "fence" | "code_block":
            code, language = block.content.removesuffix("\n"), block.info.split()
            attrs = {"language": language[0]} if language else {}
            yield _node("codeBlock", [_text(code, [])] if code else [], **attrs)
        case "hr":
            yield _node("rule") if parent == "doc" else _node("paragraph", [_text("---", [])])
        case "blockquote" if parent == "doc":
            yield _node("blockquote", _blocks(block.children, "blockquote"))
        case "blockquote":
            yield from _blocks(block.children, parent)
        case "table":
            yield from _table([row for section in block.children for row in section.children], parent)
        case _:
            yield from _list(block, parent)


def _list(block: Syntax, parent: str) -> Iterator[Node]:
    """Markdown mixes ticked and plain items in one list; ADF has a list for each kind."""
    number = int(block.attrs.get("start", 1))
    for are_tasks, run in groupby(block.children, lambda item: parent != "blockquote" and bool(_tick(item))):
        items = list(run)
        if are_tasks:
            yield from _tasks(items, parent)
        else:
            content = [_node("listItem", _blocks(item.children, "listItem")) for item in items]
            is_ordered = block.type == "ordered_list"
            yield _node("orderedList", content, order=number) if is_ordered else _node("bulletList", content)
        number += len(items)


def _tick(item: Syntax) -> re.Match[str] | None:
    first = item.children[0] if item.children else None
    return TICK.match(first.children[0].content) if first and first.type == "paragraph" else None


def _tasks(items: list[Syntax], parent: str) -> Iterator[Node]:
    """A task holds a line and further tasks. Any other block under it follows, and the list goes on after that."""
    parts: list[tuple[bool, Node]] = []
    for item in items:
        tick, line = _tick(item), _line(item.children[0])
        assert tick
        if line[0]["type"] == "text" and line[0]["text"].startswith(tick[0].rstrip()):
            rest = line[0]["text"][3:].lstrip()
            line[:1] = [line[0] | {"text": rest}] if rest else []
        parts.append((True, _node("taskItem", line, localId=str(uuid4()), state="TODO" if tick[1] == " " else "DONE")))
        for node in (node for block in item.children[1:] for node in _block(block, parent)):
            parts.append((parts[-1][0] and node["type"] == "taskList", node))
    for is_listed, run in groupby(parts, lambda part: part[0]):
        nodes = [node for _, node in run]
        yield from [_node("taskList", nodes, localId=str(uuid4()))] if is_listed else nodes


def _table(rows: list[Syntax], parent: str) -> Iterator[Node]:
    def cell(syntax: Syntax) -> Node:
        line = _inlines(syntax.children, [], in_cell=True)
        return _node("tableHeader" if syntax.type == "th" else "tableCell", [_node("paragraph", line)])

    if parent == "doc":
        yield _node("table", [_node("tableRow", map(cell, row.children)) for row in rows], layout="default")
        return
    for row in rows:
        line = [node for syntax in row.children for node in (_text(" | ", []), *_line(syntax))]
        yield _node("paragraph", line[1:])


def _line(block: Syntax) -> list[Node]:
    return list(_inlines(block.children, []))


def _inlines(spans: Iterable[Syntax], marks: list[Node], in_cell: bool = False) -> Iterator[Node]:
    others = [mark for mark in marks if mark["type"] != "link"]
    links = [mark for mark in marks if mark["type"] == "link"]
    for span in spans:
        match span.type:
            case "text":
                for index, line in enumerate(re.split(r"<br ?/?>", span.content) if in_cell else [span.content]):
                    yield from [_node("hardBreak")] if index else []
                    for position, text in enumerate([line] if links else BARE_URL.split(line)):
                        if text:
                            yield _text(text, [*marks, _node("link", href=text)] if position % 2 else marks)
            case "softbreak" | "hardbreak":
                yield _node("hardBreak")
            case "code_inline":
                yield _text(span.content, [*links, _node("code")])  # Code takes no other mark.
            case "link" | "image":
                target = str(span.attrs.get("href") or span.attrs.get("src") or "")
                title = {"title": span.attrs["title"]} if "title" in span.attrs else {}
                linked = [*others, _node("link", href=target, **title)] if target else marks
                label = list(_inlines(span.children, linked, in_cell))
                if target.startswith(MENTION):
                    name = "".join(node.get("text", "") for node in label)
                    yield _node("mention", id=unquote(target.removeprefix(MENTION)), text=name)
                else:
                    yield from label or ([_text(target, linked)] if target else [])
            case _:
                added = [_node(MARKS[span.type])] if span.type in MARKS else []
                yield from _inlines(span.children, [*marks, *(m for m in added if m not in marks)], in_cell)


def _text(text: str, marks: list[Node]) -> Node:
    return {"type": "text", "text": text} | ({"marks": marks} if marks else {})
