"""The published ACP bridges that Lorenz knows by name."""

import re
import shlex
from typing import Literal, NamedTuple

Family = Literal["claude", "codex", "gemini"]


class Bridge(NamedTuple):
    command: str
    package: str  # On npm.
    version: str  # The one that the tests drive.

    @property
    def executable(self) -> str:
        return self.command.split()[0]


BRIDGES: dict[Family, Bridge] = {
    "claude": Bridge("claude-agent-acp", "@agentclientprotocol/claude-agent-acp", "0.101.0"),
    "codex": Bridge("codex-acp", "@agentclientprotocol/codex-acp", "2.13.0"),
    "gemini": Bridge("gemini --acp", "@google/gemini-cli", "0.72.0"),
}

LOOKED_AT_CHARACTERS = 16_000  # Of a command. shlex takes quadratic time over a long word.
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_OPTIONS_WITH_VALUE = ("-u", "--unset", "-C", "--chdir", "-a")  # Of `env` and `exec`.


def bridge_family(command: str) -> Family | None:
    """The stock bridge that a shell line names: bare, by path, or as an npm package."""
    words = command_words(command)
    for family, bridge in BRIDGES.items():
        named = re.compile(rf"(^|[\s/])({bridge.executable}|{bridge.package})(@\S+|/\S+\.[cm]?js)?($|[\s;])")
        # `gemini` is also a likely value of another program's option, such as `--provider gemini`.
        if family == "gemini" and not re.search(r"--(experimental-)?acp\b", command):
            continue
        if any(map(named.search, words)):
            return family
    return None


def command_words(command: str) -> list[str]:
    """Without assignments, and split twice, since a word may be the command of `bash -c` or `ssh`."""
    outer = _words(command)
    return [
        word for word in (*outer, *(each for word in outer for each in _words(word))) if not _ASSIGNMENT.match(word)
    ]


def executable_of(command: str) -> str | None:
    """The program that a shell line starts first, as typed."""
    words = iter(_words(command))
    for word in words:
        if word in _OPTIONS_WITH_VALUE:
            next(words, None)
        elif not (_ASSIGNMENT.match(word) or word.startswith("-") or word in ("exec", "env", "/usr/bin/env")):
            return word
    return None


def install_hint(family: Family) -> str:
    """The command that installs the bridge."""
    return f"npm install -g {BRIDGES[family].package}@{BRIDGES[family].version}"


def _words(command: str) -> list[str]:
    command = command[:LOOKED_AT_CHARACTERS]
    try:
        return shlex.split(command)
    except ValueError:  # An open quote; the shell will say so.
        return command.split()
