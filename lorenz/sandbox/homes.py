"""An agent's own folder in the sandbox: it keeps its conversations there, and finds links to the user's settings."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import orjson

from lorenz.model.bridges import Family
from lorenz.sandbox.readable import Readable, is_within
from lorenz.workflow import references
from lorenz.workflow.agent_folders import (
    CLAUDE_STATE,
    LOCATIONS,
    agent_folder,
    claude_state_file,
    home_of,
    opencode_settings,
)
from lorenz.workflow.user_files import expanded, followed, read_settings


class Layout(NamedTuple):
    """Which files in the user's folder for one agent matter to a run."""

    linked: tuple[str, ...]  # Its settings come first.
    conversation: str = ""  # The pattern of a conversation's file, where one file is all that it takes.
    folder: str = ""  # In the workspace's private folder, unless it is the same as in HOME.
    discarded: tuple[str, ...] = ()  # What the agent puts there that must not outlast its run.


LAYOUTS: dict[Family, Layout] = {
    "claude": Layout(
        ("settings.json", "CLAUDE.md", "commands", "agents", "skills", "hooks", "plugins", "rules", "output-styles"),
        "projects/*/{}.jsonl",
    ),
    "codex": Layout(
        ("config.toml", "AGENTS.md", "rules", "prompts", "agents", ".env"),
        "sessions/*/*/*/rollout-*-{}.jsonl",
        discarded=("auth.json",),  # It saves the API key that it was given.
    ),
    "gemini": Layout(
        ("settings.json", "GEMINI.md", "commands", "policies", "skills", "extensions", "agents", ".env"),
    ),
    "opencode": Layout(()),  # It reads its settings where they are.
    "goose": Layout(
        ("config.yaml", ".goosehints", "AGENTS.md", "custom_providers", "prompts", "recipes", "skills"),
        folder=".goose/config",
    ),
    "copilot": Layout(
        (
            *("mcp-config.json", "settings.json", "lsp-config.json", "copilot-instructions.md", "instructions"),
            *("agents", "skills", "hooks", "installed-plugins"),
        ),
        discarded=("pkg",),  # It unpacks itself there, which takes over 200 MB.
    ),
}
_CONVERSATION_ID = re.compile(r"[0-9a-f-]{36}")


@dataclass(frozen=True)
class AgentHome:
    """What an agent's folder in the sandbox should hold, and the variables that point the agent to it."""

    folder: Path
    exports: dict[str, str]
    links: dict[str, Path]  # By name in `folder`.
    copies: dict[str, bytes]
    readable: list[str]  # What the links lead to, and what the settings name.

    def populate(self) -> None:
        """Make the links and copies. Call it only from inside the sandbox, since the agent may have planted links."""
        if self.folder.is_symlink() or not self.folder.is_dir():
            _clear(self.folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        for dangling_link in (path for path in self.folder.iterdir() if not os.path.exists(path)):
            dangling_link.unlink(missing_ok=True)
        for name, target in self.links.items():
            link = self.folder / name
            if not (link.is_symlink() and link.readlink() == target):
                _clear(link)
                with suppress(FileExistsError):  # Runs that share a workspace share this folder too.
                    link.symlink_to(target)
        for name, content in self.copies.items():
            if name != CLAUDE_STATE and (self.folder / name).exists():
                continue  # A conversation, which has gone on since.
            unfinished = self.folder / f"{name}.{os.getpid()}"
            unfinished.parent.mkdir(parents=True, exist_ok=True)
            _clear(unfinished)
            unfinished.write_bytes(content)
            unfinished.replace(self.folder / name)

    def remove(self, names: Iterable[str], warn: Callable[[str], None]) -> None:
        """Delete what must not outlast a run, such as a saved key. Call this only from inside the sandbox too."""
        for path in (self.folder / name for name in names):
            try:
                _clear(path)
            except OSError as error:
                warn(f"{path} may hold your agent's login, and could not be deleted: {error.strerror}. Delete it.")


def plan_home(
    family: Family,
    private_folder: Path,
    environ: Mapping[str, str],
    readable: Readable,
    lent: Mapping[str, Path],
    conversation: str | None,
    trusted: str | None = None,
) -> AgentHome:
    """Plan the agent's home inside `private_folder`. `lent` has the copies of the user's login.

    Claude does not ask a person whether to trust the folder `trusted`.
    """
    layout, location, home = LAYOUTS[family], LOCATIONS[family], home_of(environ)
    folder, users = private_folder / (layout.folder or location.usual), agent_folder(family, environ)
    instructions = followed(map(str, users.glob("*.md")), references.imported_by, str(home))
    imported = (Path(path).relative_to(users).parts[0] for path in instructions if is_within(path, str(users)))
    links = {name: users / name for name in (*layout.linked, *imported) if name != ".." and (users / name).exists()}
    settings, copies = [read_settings(users / name) for name in layout.linked[:1]], {}
    exports = {location.variable: str(folder.parent if location.below else folder)}
    in_place: list[str] = []
    if family == "copilot":
        exports |= {"COPILOT_PKG_CACHE_HOME": str(folder), "COPILOT_AUTO_UPDATE": "false"}
    if family == "opencode":
        in_place, for_plugin = _opencode_files(environ)
        settings += map(read_settings, opencode_settings(environ).glob("*.json*"))
        exports |= for_plugin
    if family == "claude" and (state := read_settings(claude_state_file(environ))):
        # It has the account and the user's MCP servers. What it says of other projects stays out.
        settings.append({key: value for key, value in state.items() if key not in ("projects", "githubRepoPaths")})
        projects = {"projects": {trusted: {"hasTrustDialogAccepted": True}}} if trusted else {}
        copies[CLAUDE_STATE] = orjson.dumps(settings[-1] | projects)
    if layout.conversation and _CONVERSATION_ID.fullmatch(conversation or ""):  # It may have begun with no sandbox.
        pattern = layout.conversation.format(conversation)
        if not any(folder.glob(pattern)):
            copies |= {str(path.relative_to(users)): path.read_bytes() for path in users.glob(pattern)}
    commands = (
        path for command in references.commands_in(settings) for path in readable.for_setting(command, str(users))
    )
    inputs = filter(os.path.isfile, (expanded(word, str(home)) for word in references.inputs_in(settings)))
    allowed = [*readable.allowed([*_targets(links, layout), *in_place, *instructions, *inputs]), *commands]
    return AgentHome(folder, exports, links | {**lent}, copies, allowed)


def _opencode_files(environ: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """What it reads in the user's home, and the variables that tell Lorenz's plug-in where the user's folders are."""
    home, settings = home_of(environ), opencode_settings(environ)
    settings.mkdir(parents=True, exist_ok=True)  # It stops if it cannot make this.
    recent = Path(environ.get("XDG_STATE_HOME") or home / ".local/state", "opencode/model.json")
    shared = (home / name for name in (".opencode", ".claude/CLAUDE.md", ".claude/skills"))
    named = (environ.get(name, "") for name in ("OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR"))
    data_home = agent_folder("opencode", environ).parent
    variables = {"LORENZ_USERS_DATA_HOME": str(data_home), "LORENZ_RECENT_MODELS": str(recent)}
    return [*map(str, (settings, *settings.iterdir(), recent, *shared)), *named], variables


def _targets(links: Mapping[str, Path], layout: Layout) -> list[str]:
    """A skill or a plug-in is often itself a link to where it was written."""
    paths = [path for name, path in links.items() if name in layout.linked]
    inner = (child for path in paths if path.is_dir() for child in path.iterdir() if child.is_symlink())
    return [str(path) for path in (*paths, *inner)]


def _clear(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
