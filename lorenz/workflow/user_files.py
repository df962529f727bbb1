"""The credentials in those of the user's files that a run can read, or whose values end up in its environment."""

import glob
import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import orjson

from lorenz.model.repos import is_url
from lorenz.model.settings import WorkspaceSettings
from lorenz.workflow import credentials

PROFILES = (".profile", ".bash_profile", ".bash_login", ".bashrc", ".bash_aliases", ".zshenv", ".zprofile", ".zshrc")
MAX_CHARACTERS = 256 << 10


def in_home(environ: Mapping[str, str]) -> Iterator[str]:
    """In shell profiles, and in the three agents' settings and logins."""
    home = Path(environ.get("HOME") or Path.home())
    claude, codex = (environ.get(name) for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME"))
    gemini = Path(environ.get("GEMINI_CLI_HOME") or home, ".gemini")
    for path in (*(home / name for name in PROFILES), gemini / ".env", Path(codex or home / ".codex", ".env")):
        yield from credentials.in_text(read_text(path))
    settings = (
        *(Path(claude or home / ".claude", name) for name in ("settings.json", ".credentials.json")),
        *(Path(codex or home / ".codex", name) for name in ("config.toml", "auth.json")),
        *(gemini / name for name in ("settings.json", "oauth_creds.json")),
    )
    state = read_settings(Path(claude or home, ".claude.json"))
    kept = {key: state.get(key) for key in ("mcpServers", "primaryApiKey")}
    yield from credentials.in_settings([kept, *map(read_settings, settings)])


def in_copied_files(workspace: WorkspaceSettings) -> Iterator[str]:
    """Those that `workspace.copy` names, such as `.env`."""
    if workspace.repo and not is_url(workspace.repo):
        source = os.path.expanduser(workspace.repo)
        for pattern in workspace.copy:
            for name in {pattern, *glob.glob(pattern, root_dir=source, recursive=True)}:
                yield from credentials.in_text(read_text(os.path.join(source, name)))


def read_text(path: str | Path, characters: int = MAX_CHARACTERS) -> str:
    """Its start, or nothing. The program that the file belongs to reports one that cannot be read."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return ""
    with open(path, errors="replace") as file:
        return file.read(characters)


def read_settings(path: Path) -> dict[str, Any]:
    """JSON or TOML. Nothing, as for `read_text`."""
    try:
        found = tomllib.loads(path.read_text()) if path.suffix == ".toml" else orjson.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}
