"""Reads the plain start of a shell script. It gives up at the first thing that it cannot be sure of."""

import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

_WORD = r"""(?:\\.|'[^']*'|"(?:\\.|(?!\$\()[^"\\`])*+"|[^\s;&|<>()'"\\`])++"""
_TOKEN = re.compile(
    rf"""(?P<blank>[ \t]+|\\\n|\#[^\n]*|\d*>&\d|[\d&]?>\s*/dev/null|>>\s*\.git/info/exclude)
    | (?P<end>[;\n]|\Z)
    | (?P<then>&&\s*)
    | (?P<word>{_WORD})""",
    re.VERBOSE | re.DOTALL,
)
_ASSIGNMENT = re.compile(r"\w+\+?=")
# What follows one of these may never run, or may run among other programs and files.
_CONTROL = re.compile(
    r"if|for|while|until|case|select|function|coproc|time|[{!]|\[\[?|test|command|type|which|hash|exit|return|eval"
    r"|alias|trap|shopt"
)
_NO_MORE_COMMANDS = re.compile(r"(\s|#[^\n]*+)*+")


class Command(NamedTuple):
    """One simple command of a hook."""

    words: list[str]  # Without their quotes. Variables are not expanded. Empty if it only sets variables.
    variables: list[str]  # The names that it sets.
    is_decisive: bool  # If it fails, so does the script.


def read(script: str) -> Iterator[Command | None]:
    """Those that run whenever the ones before them succeed, and then None if the script has more than these."""
    chain: list[list[str]] = [[]]  # Commands joined by `&&`.
    position, stops_at_errors, script = 0, False, script.rstrip()
    while position <= len(script):
        token = _TOKEN.match(script, position)
        starts_control_flow = token and not chain[-1] and _CONTROL.fullmatch(token[0])
        if not token or starts_control_flow:
            # With `||`, `|` or `&` still to come, the chain so far may be allowed to fail.
            yield None
            return
        position = token.end() + (not token[0])
        if token.lastgroup == "word":
            chain[-1].append(token[0])
        elif token.lastgroup == "then":
            chain.append([])
        elif token.lastgroup == "end":
            is_last = bool(_NO_MORE_COMMANDS.fullmatch(script, position))
            for words in filter(None, chain):
                stops_the_script = stops_at_errors and words is chain[-1]  # `set -e` ignores what is before `&&`.
                command = _command(words, is_decisive=is_last or stops_the_script)
                if command.words[:1] == ["set"]:
                    stops_at_errors = _stops_at_errors(command.words, stops_at_errors)
                yield command
            chain = [[]]


def _command(words: list[str], is_decisive: bool) -> Command:
    is_export = words[0] == "export"
    count = next((index for index, word in enumerate(words) if not _ASSIGNMENT.match(word)), len(words))
    assignments, rest = (words[1:], []) if is_export else (words[:count], words[count:])
    unquoted = ["".join(shlex.split(word.replace("\\\n", ""))) for word in rest]
    return Command(unquoted, [word.partition("=")[0].rstrip("+") for word in assignments], is_decisive)


def _stops_at_errors(words: list[str], so_far: bool) -> bool:
    option = re.search(r" ([-+])(\w*e|\w*o errexit)", " ".join(words))
    return option[1] == "-" if option else so_far
