"""Which permission requests are denied, and which wait for a person. Pure.

Commands are split by simple rules, not by a shell's parser. The rules cannot see into a script that the agent wrote.
"""

import re
import shlex
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from lorenz.model.json_values import dig, text_at
from lorenz.model.settings import Approvals

MAX_COMMAND_CHARACTERS = 200_000
MAX_NESTING = 4
MAX_WRAPPER_WORDS = 24
# fmt: off
# After one of these, any word may start a command.
WRAPPERS = {
    "!", "{", "if", "then", "elif", "else", "while", "until", "do", "time", "command", "builtin", "exec", "env", "sudo",
    "doas", "nohup", "nice", "setsid", "stdbuf", "timeout", "xargs", "find", "npx", "uvx", "eval", "ssh", "watch",
}
# After one of these, any word may be a whole script.
SHELLS = {"sh", "bash", "zsh", "dash", "ksh", "fish", "su", "eval", "ssh", "watch"}
# fmt: on

_QUOTED = r"""\\.|'[^']*+'|"(?:[^"\\]|\\.)*+\""""
_TOKEN = re.compile(rf"(?P<end>[;&|()`\n])|(?:{_QUOTED}|[^\s;&|()`])++", re.DOTALL)
_PREFIX = re.compile(r"[A-Za-z_]\w*=|\d*[<>]")  # An assignment or a redirection.
_SUBSTITUTION = re.compile(r"\$\(|`")
_GIT_OPTIONS = re.compile(r"^git(?: -[Cc] \S+| -\S+)+")
_FIELD = re.compile(r"(kind|title|command):\s*(.*)", re.DOTALL)


class Request(NamedTuple):
    kind: str
    title: str
    command: str


class Verdict(NamedTuple):
    action: Literal["grant", "ask", "deny"]
    rule: str = ""


def read_request(call: Any) -> Request:
    kind, title = text_at(call, "kind") or "other", text_at(call, "title")
    command = dig(call, "rawInput", "command") or dig(call, "rawInput", "cmd")
    if isinstance(command, list):
        command = shlex.join(map(str, command))
    if not isinstance(command, str):
        command = title if kind == "execute" else ""  # Gemini CLI has it nowhere else.
    return Request(kind, title, command)


def judge(rules: Approvals, request: Request, held: str | None = None) -> Verdict:
    if not (rules.has_rules or held):
        return Verdict("grant")
    if max(map(len, request)) > MAX_COMMAND_CHARACTERS:
        return Verdict("deny", f"the command is over {MAX_COMMAND_CHARACTERS:,} characters, too long to check")
    fields = {"kind": [request.kind], "title": [request.title], "command": commands_in(request.command)}
    texts = {name: {_plain(text) for text in each if text} for name, each in fields.items()}
    if pattern := _first_match(rules.deny, texts):
        return Verdict("deny", f"approvals.deny: {pattern}")
    if pattern := _first_match(rules.ask, texts):
        return Verdict("ask", f"approvals.ask: {pattern}")
    return Verdict("ask", held) if held else Verdict("grant")


def commands_in(script: str, depth: int = 0) -> Iterator[str]:
    """The script as typed, and each command that it seems to run, without quotes or its program's folder."""
    yield script
    script = script.replace("\\\n", "")
    # Line by line as well, since an apostrophe in a comment or a here-document opens no quote.
    for text in {script, *script.splitlines()} if depth <= MAX_NESTING else ():
        for words in _simple_commands(text):
            nested = {word[found.start() :] for word in words if (found := _SUBSTITUTION.search(word))}
            for command in _unwrapped(words):
                yield (line := " ".join(command))
                yield (line := " ".join([_program(command), *command[1:]]))
                yield _GIT_OPTIONS.sub("git", line)
                nested.update(command[1:] if _program(command) in SHELLS else ())
            for inner in nested:
                yield from commands_in(inner, depth + 1)


def _simple_commands(script: str) -> Iterator[list[str]]:
    words: list[str] = []
    for token in _TOKEN.finditer(f"{script}\n;"):
        if not token["end"]:
            words.append(re.sub(_QUOTED, _unquoted, token[0], flags=re.DOTALL))
        elif words:
            yield words
            words = []


def _unquoted(quoted: re.Match[str]) -> str:
    text = quoted[0]
    if text[0] == "\\":
        return text[1:]
    return text[1:-1] if text[0] == "'" else text[1:-1].replace('\\"', '"')


def _unwrapped(words: list[str]) -> list[list[str]]:
    start = next((index for index, word in enumerate(words) if not _PREFIX.match(word)), 0)
    words = words[start:]
    count = min(len(words), MAX_WRAPPER_WORDS) if _program(words) in WRAPPERS else 1
    return [words[index:] for index in range(count)]


def _program(words: list[str]) -> str:
    return words[0].rpartition("/")[2]


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())


def _first_match(patterns: Iterable[str], texts: dict[str, set[str]]) -> str | None:
    for pattern in patterns:
        named = _FIELD.fullmatch(glob := _plain(pattern))
        candidates = texts[named[1]] if named else set().union(*texts.values())
        if any(_starts_like(text, named[2] if named else glob) for text in candidates):
            return pattern
    return None


def _starts_like(text: str, glob: str) -> bool:
    """Whether the glob covers the text's first words. It never backtracks."""
    first, *rest = f"{glob.removesuffix(' *')} ".split("*")
    text, position = f"{text} ", len(first)
    if not text.startswith(first):
        return False
    for part in rest:
        if (position := text.find(part, position)) < 0:
            return False
        position += len(part)
    return True
