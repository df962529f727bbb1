"""The published ACP bridges that Lorenz knows by name."""

import re
import shlex
from typing import Literal, NamedTuple

from lorenz.model.settings import AgentRecord

Family = Literal["claude", "codex", "gemini", "opencode", "goose", "copilot"]


class Bridge(NamedTuple):
    """How to install, start and recognise one bridge."""

    command: str
    package: str  # On npm.
    version: str  # The one that the tests drive.
    name: str  # What it calls itself in `initialize`, without a package's scope.
    # The pattern of the argument that makes it a bridge, where the program is the agent's own CLI.
    switch: str = ""

    @property
    def executable(self) -> str:
        return self.command.split()[0]

    def find_switch(self, command: str) -> re.Match[str] | None:
        return re.search(rf"""\s(['"]?){self.switch}\1(?![\w./-])""", command)


BRIDGES: dict[Family, Bridge] = {
    "claude": Bridge("claude-agent-acp", "@agentclientprotocol/claude-agent-acp", "0.101.0", "claude-agent-acp"),
    "codex": Bridge("codex-acp", "@agentclientprotocol/codex-acp", "2.13.0", "codex-acp"),
    "gemini": Bridge("gemini --acp", "@google/gemini-cli", "0.72.0", "gemini-cli", "--(experimental-)?acp"),
    "opencode": Bridge("opencode acp", "opencode-ai", "1.19.5", "OpenCode", "acp"),
    "goose": Bridge("goose acp", "@aaif/goose-acp", "1.50.0", "goose", "acp"),
    "copilot": Bridge("copilot --acp", "@github/copilot", "1.0.102", "Copilot", "--acp"),
}
# These report dollars: Claude always, and the others for the models whose prices they know.
REPORTING_COST: tuple[Family, ...] = ("claude", "opencode", "goose")
# These look for skills in each additional directory of a session.
SKILL_FOLDERS: dict[Family | None, str] = {"claude": ".claude", "codex": ".agents"}

LOOKED_AT_CHARACTERS = 16_000  # Of a command. shlex takes quadratic time over a long word.
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_OPTIONS_WITH_VALUE = ("-u", "--unset", "-C", "--chdir", "-a")  # Of `env` and `exec`.


def bridge_family(command: str) -> Family | None:
    """The stock bridge that a shell line names: bare, by path, or as an npm package."""
    words = command_words(command)
    for family, bridge in BRIDGES.items():
        named = re.compile(rf"(^|[\s/])({bridge.executable}|{bridge.package})(@\S+|/\S+\.[cm]?js)?($|[\s;])")
        # An agent's name is also a likely value of another program's option, such as `--provider gemini`.
        if bridge.switch and not bridge.find_switch(command):
            continue
        if any(map(named.search, words)):
            return family
    return None


def expected_family(record: AgentRecord) -> Family | None:
    """Before the bridge has spoken. A wrapper script hides the command, but the kind's name may tell."""
    return bridge_family(record.bridge_command) or next((name for name in BRIDGES if name == record.kind), None)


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
