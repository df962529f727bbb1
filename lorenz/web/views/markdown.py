"""Markdown as a tree of plain values, from which a page builds its elements. No markup passes through.

A node is text, or `[tag, attributes, *children]`.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

MAX_CHARACTERS = 50_000  # Some texts take the parser far longer than their length suggests.
MAX_DEPTH = 30  # Emphasis nests without end.
WEB_LINK = re.compile(r"https?://", re.IGNORECASE)


def markdown_tree(text: str) -> list[Any]:
    if len(text) > MAX_CHARACTERS:
        return [["pre", {}, text]]
    return _nodes(_parser().parse(text))


@cache
def _parser() -> "MarkdownIt":
    from lorenz.model.markdown import markdown_parser  # Late, so only a daemon with a viewer holds it.

    return markdown_parser()


def _nodes(tokens: Sequence["Token"]) -> list[Any]:
    stack: list[list[Any]] = [[]]
    for token in tokens:
        if token.hidden:  # The paragraphs of a tight list.
            continue
        if token.nesting > 0:
            if len(stack) < MAX_DEPTH:
                stack[-1].append(_element(token))
            stack.append(stack[-1][-1] if len(stack) < MAX_DEPTH else stack[-1])
        elif token.nesting < 0:
            stack.pop()
        else:
            stack[-1] += _leaves(token)
    return stack[0]


def _with_names_kept(tokens: Sequence["Token"]) -> list["Token"]:
    """One word between double underscores is a name, as in `__init__.py`, far more often than it is meant as bold."""
    kept = list(tokens)
    for index, (before, word, after) in enumerate(zip(tokens, tokens[1:], tokens[2:], strict=False)):
        is_bold = (before.type, word.type, after.type) == ("strong_open", "text", "strong_close")
        if is_bold and before.markup == "__" and word.content.isidentifier():
            kept[index] = kept[index + 2] = word.copy(content="__")
    return kept


def _element(token: "Token") -> list[Any]:
    if token.tag == "a":
        return _link(str(token.attrs["href"]))
    return [token.tag, {"start": token.attrs["start"]} if "start" in token.attrs else {}]


def _link(target: str) -> list[Any]:
    return ["a", {"href": target}] if WEB_LINK.match(target) else ["span", {"title": target}]


def _leaves(token: "Token") -> list[Any]:
    match token.type:
        case "inline":
            return _nodes(_with_names_kept(token.children or ()))
        case "image":  # To load it would tell its host who is looking, and whatever its address holds.
            return [[*_link(str(token.attrs["src"])), f"[image: {token.content}]" if token.content else "[image]"]]
        case "fence" | "code_block":
            return [["pre", {}, token.content.removesuffix("\n")]]
        case "code_inline":
            return [["code", {}, token.content]]
        case "softbreak" | "hardbreak":
            return [["br", {}]]
        case "hr":
            return [["hr", {}]]
    return [token.content] if token.content else []
