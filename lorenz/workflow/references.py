"""The files and commands that the user's own settings name. Pure."""

import re
from collections.abc import Iterator
from typing import Any

from lorenz.model.bridges import command_words

_HOME = r"(?:~|\$HOME|\$\{HOME\})"
_SOURCED = re.compile(rf"""(?:^|[\s;&])\\?(?:source|\.|for \w+ in)\s+["']?({_HOME}?/[^\s"';]+)""", re.MULTILINE)
_PATH_LINE = re.compile(r"^[^#\n]*\bPATH=(\S+)", re.MULTILINE)
_GIT_SETTING = re.compile(r'^\s*(\w+)\s*=\s*("?[^#;\n]+)', re.MULTILINE)
_ABSOLUTE = re.compile(r"""(?<![\w.$}/-])/[^\s"';:]+""")
_IMPORT = re.compile(r"(?:^|\s)@([\w~./][^\s`]*\w)")
_RUNS_SOMETHING = re.compile(r"command|cmd|args|notify|\w+(Helper|Refresh|Export)")
_READS_SOMETHING = re.compile(r"\w+(Helper|_file)")  # A helper prints the agent's own key, often from a file.
_CERTIFICATES = re.compile(r"^\s*(?:cafile|cert)\s*=\s*(.+?)\s*$", re.MULTILINE)
# What says where packages come from, and through which proxy. Without it a private name is sought in public.
_REGISTRY_LINE = re.compile(
    r"\s*(\[.*|(@\S+:)?registry\b.*|(extra[-_])?index[-_]url\b.*|trusted[-_]host\b.*|(https?-|no)?proxy\b.*"
    r"|cafile\b.*|cert\s*=.*|ignore-scripts\b.*)|\s+https?://\S+\s*"
)


def sourced_by(profile: str) -> list[str]:
    """The files that a shell script sources. Each may be a pattern."""
    return _SOURCED.findall(profile)


def put_on_path_by(profile: str) -> list[str]:
    return [entry for value in _PATH_LINE.findall(profile) for entry in re.sub("[\"']", "", value).split(":")]


def git_values(config: str, *keys: str) -> list[str]:
    """The values of these keys, in any section of git's settings."""
    return [value.strip() for key, value in _GIT_SETTING.findall(config) if key.lower() in keys]


def absolute_paths(script: str) -> list[str]:
    return _ABSOLUTE.findall(script)


def imported_by(instructions: str) -> list[str]:
    """The `@path` of a CLAUDE.md or a GEMINI.md."""
    return _IMPORT.findall(instructions)


def commands_in(settings: Any) -> Iterator[str]:
    """The commands of an agent's hooks, helpers and MCP servers.

    Its permissions are left out, since they name the files to keep closed.
    """
    return _under(_RUNS_SOMETHING, settings)


def inputs_in(settings: Any) -> Iterator[str]:
    """The words of an agent's settings that may name a file which it must read."""
    return (word for text in _under(_READS_SOMETHING, settings) for word in command_words(text))


def certificates_in(registry_settings: str) -> list[str]:
    return _CERTIFICATES.findall(registry_settings)


def _under(keys: re.Pattern[str], settings: Any, key: str = "") -> Iterator[str]:
    if isinstance(settings, dict):
        for name in settings.keys() - {"statusLine"}:  # No run has one.
            yield from _under(keys, settings[name], name)
    elif isinstance(settings, list):
        for inner in settings:
            yield from _under(keys, inner, key)
    elif isinstance(settings, str) and keys.fullmatch(key):
        yield settings


def registry_settings(text: str) -> str:
    """The registry settings of an .npmrc or a pip.conf, without any login."""
    lines = (line for line in text.splitlines() if _REGISTRY_LINE.fullmatch(line))
    return "".join(re.sub(r"://[^/\s]*@", "://", f"{line}\n") for line in lines)
