"""A program that finds what to colour in source code. It imports nothing of Lorenz, so that it starts quickly.

It reads a JSON list of `[path, text]`. For each it prints a line: a JSON list of `[start, end, class]`.
"""

import json
import sys
from functools import cache
from typing import Any

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_for_filename
from pygments.token import Token
from pygments.util import ClassNotFound

CLASSES = {  # The first that a token belongs to counts.
    Token.Comment.Preproc: "keyword",
    Token.Comment: "comment",
    Token.String: "string",
    Token.Keyword.Constant: "constant",
    Token.Keyword: "keyword",
    Token.Operator.Word: "keyword",
    Token.Number: "constant",
    Token.Name.Constant: "constant",
    Token.Name.Builtin: "constant",
    Token.Name.Attribute: "constant",
    Token.Name.Function: "name",
    Token.Name.Class: "name",
    Token.Name.Decorator: "name",
    Token.Name.Exception: "name",
    Token.Name.Tag: "tag",
    Token.Generic.Heading: "name",
    Token.Generic.Subheading: "name",
}


@cache
def _lexer(name: str) -> Lexer | None:
    try:
        return get_lexer_for_filename(name)
    except ClassNotFound:
        return None


@cache
def _class(token: Any) -> str | None:
    return next((name for parent, name in CLASSES.items() if token in parent), None)


def _spans(path: str, text: str) -> list[tuple[int, int, str]]:
    spans: list[tuple[int, int, str]] = []
    lexer, start = _lexer(path.rpartition("/")[2]), 0
    # Lexers that hand a part to another give wrong offsets, so the lengths are added up.
    for _, token, value in lexer.get_tokens_unprocessed(text) if lexer else ():
        end = start + len(value)
        if name := _class(token):
            continues = bool(spans) and spans[-1][1:] == (start, name)
            spans.append((spans.pop()[0] if continues else start, end, name))
        start = end
    return spans


if __name__ == "__main__":
    for source in json.load(sys.stdin):
        print(json.dumps(_spans(*source)), flush=True)
