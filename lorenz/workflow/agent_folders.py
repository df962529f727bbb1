"""Where Claude, Codex and Gemini keep a user's settings and login."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from lorenz.model.bridges import Family


class Location(NamedTuple):
    variable: str  # Moves the agent's folder.
    usual: str  # The folder's name in HOME.
    names_parent: bool = False  # The variable names the folder above.


LOCATIONS: dict[Family, Location] = {
    "claude": Location("CLAUDE_CONFIG_DIR", ".claude"),
    "codex": Location("CODEX_HOME", ".codex"),
    "gemini": Location("GEMINI_CLI_HOME", ".gemini", names_parent=True),
}
CLAUDE_STATE = ".claude.json"


def home_of(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("HOME") or Path.home())


def agent_folder(family: Family, environ: Mapping[str, str]) -> Path:
    location = LOCATIONS[family]
    if moved := environ.get(location.variable):
        return Path(moved, location.usual) if location.names_parent else Path(moved)
    return home_of(environ) / location.usual


def claude_state_file(environ: Mapping[str, str]) -> Path:
    """Beside Claude's usual folder, but inside a moved one."""
    return Path(environ.get(LOCATIONS["claude"].variable) or home_of(environ), CLAUDE_STATE)
