"""The credentials in those of the user's files that a run can read, or whose values end up in its environment."""

import glob
import os
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import orjson
import yaml

from lorenz.model.repos import is_url
from lorenz.model.settings import WorkspaceSettings
from lorenz.workflow import credentials, references
from lorenz.workflow.agent_folders import agent_folder, claude_state_file, home_of, opencode_settings

PROFILES = (".profile", ".bash_profile", ".bash_login", ".bashrc", ".bash_aliases", ".zshenv", ".zprofile", ".zshrc")
MAX_CHARACTERS = 256 << 10
MAX_FOLLOWED = 50
MAX_COPIED = 200
GIT_FILES = ("path", "excludesfile", "attributesfile", "template")  # The settings of git's that name one.
_ONE_TOKEN = re.compile(r"\s*([\w+/=.-]{16,})\s*")
_PARSERS: dict[str, Callable[[str], Any]] = {".toml": tomllib.loads, ".yaml": yaml.safe_load}
_PLAIN_WORDS = re.compile(r"[a-z]+([_ .-][a-z]+)*")


def in_files(workspace: WorkspaceSettings) -> list[str]:
    """The credentials in the user's files, as those are now on this machine."""
    return [*in_home(os.environ), *in_copied_files(workspace)]


def in_home(environ: Mapping[str, str]) -> Iterator[str]:
    """The credentials in shell profiles, and in the agents' settings and logins."""
    home = home_of(environ)
    claude = agent_folder("claude", environ)
    codex = agent_folder("codex", environ)
    gemini = agent_folder("gemini", environ)
    variables = (gemini / ".env", codex / ".env")
    for path in (*profiles(str(home)), *git_settings(str(home), environ), *map(str, variables)):
        yield from credentials.in_text(read_text(path))
    settings = (
        *(claude / name for name in ("settings.json", ".credentials.json")),
        *(codex / name for name in ("config.toml", "auth.json")),
        *(gemini / name for name in ("settings.json", "oauth_creds.json")),
        *opencode_settings(environ).glob("*.json*"),
        agent_folder("goose", environ) / "config.yaml",
        agent_folder("copilot", environ) / "mcp-config.json",
    )
    state = read_settings(claude_state_file(environ))
    kept = {key: state.get(key) for key in ("mcpServers", "primaryApiKey")}
    by_file = {file: read_settings(file) for file in settings}
    for file, found in by_file.items():
        if not found:  # An agent can read a file that does not parse, and print its credentials.
            yield from credentials.in_text(read_text(file))
    yield from credentials.in_settings(parsed := [kept, *by_file.values()])
    for word in references.inputs_in(parsed):
        if token := _ONE_TOKEN.fullmatch(read_text(expanded(word, str(home)))):
            yield token[1]


def in_copied_files(workspace: WorkspaceSettings) -> Iterator[str]:
    """The credentials in the files that `workspace.copy` names.

    Words such as `change-me` are in the code too, so they must stay readable.
    """
    if not workspace.repo or is_url(workspace.repo):
        return
    source = Path(workspace.repo).expanduser()
    names = (name for each in workspace.copy for name in {each, *glob.glob(each, root_dir=source, recursive=True)})
    paths = (path for name in names for path in (source / name, *islice((source / name).rglob("*"), MAX_COPIED)))
    for text in map(read_text, islice(paths, MAX_COPIED)):
        alone = _ONE_TOKEN.findall(text) if _ONE_TOKEN.fullmatch(text) else []  # A single `NAME=value` looks so too.
        found = [*alone, *credentials.in_text(text)]
        yield from (value for value in found if not _PLAIN_WORDS.fullmatch(value))


def profiles(home: str) -> list[str]:
    """The shell profiles, and the files that they source."""
    return followed((os.path.join(home, name) for name in PROFILES), references.sourced_by, home)


def git_settings(home: str, environ: Mapping[str, str]) -> list[str]:
    """Git's settings files, and the files that they name."""
    folder = os.path.join(environ.get("XDG_CONFIG_HOME") or os.path.join(home, ".config"), "git")
    first = environ.get("GIT_CONFIG_GLOBAL") or os.path.join(home, ".gitconfig")
    usual = (os.path.join(folder, name) for name in ("config", "ignore", "attributes"))
    return followed([first, *usual], lambda text: references.git_values(text, *GIT_FILES), home)


def followed(files: Iterable[str], names_in: Callable[[str], Iterable[str]], home: str) -> list[str]:
    """Those of the files that exist, the files that they name, and so on."""
    found = list(filter(os.path.isfile, files))
    for file in found:  # It grows.
        named = (os.path.join(os.path.dirname(file), expanded(it.strip('"'), home)) for it in names_in(read_text(file)))
        for path in (each for name in named for each in (glob.glob(name) if "*" in name else [name])):
            if len(found) < MAX_FOLLOWED and path not in found and os.path.isfile(path):
                found.append(path)
    return found


def expanded(word: str, home: str) -> str:
    return re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/)", lambda _: home, word)


def read_text(path: str | Path, characters: int = MAX_CHARACTERS) -> str:
    """Its start, or nothing. The program that the file belongs to reports one that cannot be read."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return ""
    with open(path, errors="replace") as file:
        return file.read(characters)


def read_settings(path: Path) -> dict[str, Any]:
    """JSON, TOML or YAML. Nothing, as for `read_text`."""
    if not os.path.isfile(path):
        return {}
    try:
        text = path.read_text("utf-8-sig")
        found = _PARSERS.get(path.suffix, parse_json)(text)
    except (OSError, ValueError, yaml.YAMLError):
        return {}
    return found if isinstance(found, dict) else {}


def parse_json(text: str) -> Any:
    """With the comments and trailing commas that several agents allow. Raises ValueError."""
    try:
        return orjson.loads(text)
    except ValueError:
        for extra in (r"//.*|/\*(?s:.*?)\*/", r",(?=\s*[\]}])"):
            text = re.sub(rf'("(?:[^"\\]|\\.)*+")|{extra}', r"\1", text)
        return orjson.loads(text)
