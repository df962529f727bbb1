"""Puts an issue's text into a hook so that it stays text.

Single quotes protect a value only where it stands as a word of its own, not inside other quotes, a heredoc or a
comment. So a value with any character that a shell could act on is never written into the script's body. It is
assigned to a variable first, and the body refers to that. The scanner below only chooses how to spell the reference:
if it misreads an unusual script, the hook gets wrong text, but the text does not run.
"""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

PLACEHOLDER = "\0"  # Stands for a value. No script or argument can hold this character.

Quoting = Literal["word", "double", "single", "ansi", "heredoc", "comment"]

_HARMLESS = re.compile(r"[A-Za-z0-9_.,:/@%+=-]*")
_NESTING = r"\0|\\[^\0]|\$\(|`"
_HEREDOC = r"""<<(?P<tabs>-?)[ \t]*(?P<word>(?:'[^'\n\0]*'|"[^"\n\0]*"|\\.|[^\s;&|<>()'"\\\0])+)"""
_TOKENS: dict[Quoting, re.Pattern[str]] = {
    "word": re.compile(rf"""{_NESTING}|\$?\(\([^()\0]*\)\)|\$'|['"()\n]|(?<![^\s;&|(])#|<<<|{_HEREDOC}"""),
    "double": re.compile(rf'{_NESTING}|"'),
    "heredoc": re.compile(_NESTING),
    "single": re.compile(r"\0|'"),
    "ansi": re.compile(r"\0|\\[^\0]|'"),
    "comment": re.compile(r"\0|(?=\n)"),
}
_OPENERS: dict[str, tuple[Quoting, str]] = {
    "$(": ("word", ")"),
    "(": ("word", ")"),
    "`": ("word", "`"),
    '"': ("double", '"'),
    "'": ("single", "'"),
    "$'": ("ansi", "'"),
    "#": ("comment", ""),
}


def quote(text: str) -> str:
    return "'" + text.replace("'", "'\\''") + "'"


class Scan(NamedTuple):
    script: str  # Means what the original did, and each of its heredocs with a placeholder expands variables.
    quotings: list[Quoting]  # One for each placeholder.


def fill(script: str, values: Sequence[str]) -> str:
    """Replaces each PLACEHOLDER. Inside double quotes and heredocs the value keeps single quotes around it, as text."""
    script, quotings = scan(script)
    first, *pieces = script.split(PLACEHOLDER)
    assignments, body = [], [first]
    for number, (value, quoting, piece) in enumerate(zip(values, quotings, pieces, strict=True), 1):
        if quoting == "comment":
            body += ["''", piece]
        elif _HARMLESS.fullmatch(value):
            body += [value if quoting in ("single", "ansi") else quote(value), piece]
        else:
            name = f"_lorenz_{number}"
            assignments.append(f"{name}={quote(quote(value) if quoting in ('double', 'heredoc') else value)}\n")
            spellings = {"word": '"%s"', "single": "'\"%s\"'", "ansi": "'\"%s\"$'"}
            body += [spellings.get(quoting, "%s") % f"${{{name}}}", piece]
    return "".join(assignments + body)


def scan(script: str, outermost: Quoting = "word") -> Scan:
    stack: list[tuple[Quoting, str | None]] = [(outermost, None)]
    quotings: list[Quoting] = []
    out: list[str] = []
    waiting: list[tuple[int, re.Match[str]]] = []  # Heredocs whose bodies start on the next line.
    position = 0
    while token := _TOKENS[stack[-1][0]].search(script, position):
        out += [script[position : token.start()], token[0]]
        position = token.end()
        if token[0] == PLACEHOLDER:
            quotings.append(stack[-1][0])
        elif token[0] == stack[-1][1]:
            stack.pop()
        elif token[0] in _OPENERS:
            stack.append(_OPENERS[token[0]])
        elif token.groupdict().get("word"):
            waiting.append((len(out) - 1, token))
        elif token[0] == "\n":
            for index, operator in waiting:
                out[index], body, position = _heredoc(script, position, operator)
                out.append(body.script)
                quotings += body.quotings
            waiting.clear()
    return Scan("".join(out) + script[position:], quotings)


def _heredoc(script: str, start: int, operator: re.Match[str]) -> tuple[str, Scan, int]:
    """The operator to write, the body with its last line, and where the script goes on."""
    word = re.sub(r"""['"\\]""", "", operator["word"])
    indent = r"\t*" if operator["tabs"] else ""
    last = re.compile(rf"^{indent}{re.escape(word)}$\n?|\Z", re.MULTILINE).search(script, start)
    assert last
    body = script[start : last.start()]
    if PLACEHOLDER not in body:
        return operator[0], Scan(body + last[0], []), last.end()
    if word == operator["word"]:
        inner = scan(body, "heredoc")
        return operator[0], Scan(inner.script + last[0], inner.quotings), last.end()
    # A quoted heredoc expands nothing. An unquoted one with its text escaped is the same, and can hold a variable.
    escaped = re.sub(r"[\\$`]", r"\\\g<0>", body) + ("LORENZ_TEXT_END\n" if last[0] else "")
    return f"<<{operator['tabs']}LORENZ_TEXT_END", Scan(escaped, ["heredoc"] * body.count(PLACEHOLDER)), last.end()
