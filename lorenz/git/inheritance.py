"""What a workspace inherits from the source, beside its commits: settings, excludes, hooks and copied files."""

import glob
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from lorenz.git.command import Git
from lorenz.git.source import Source, is_true, local_path
from lorenz.hosts.workspace import WorkspaceError
from lorenz.model.repos import without_credentials

# Git prints this in place of a repository's path when it refuses the push.
NO_PUSH = "/dev/null/workspace.repo has no remote that takes a push, and Lorenz keeps your branch without one: "

_FOR_COMMITS = re.compile(r"user\.(name|email|signingkey)|(commit|tag)\.gpgsign|gpg\..+")
# The filters of git-crypt and transcrypt need keys, which stay in the source.
_FOR_FILES = re.compile(r"filter\.(?!(git-)?crypt\b).+|core\.(autocrlf|eol)|lfs\.url")
_NOT_FOR_COMMITS = re.compile(
    r".*\.sample|post-(?!commit).*|pre-(receive|rebase|auto-gc)|update|reference-.*|fsmonitor.*"
)


def commit_settings(source: Source) -> dict[str, str]:
    settings = {key: value for key, value in source.config.items() if _FOR_COMMITS.fullmatch(key)}
    return settings | {key: str(is_true(value)).lower() for key, value in settings.items() if key.endswith("gpgsign")}


def workspace_settings(source: Source, home: Git, base: str) -> dict[str, str]:
    settings = commit_settings(source) | {
        key: value for key, value in source.config.items() if _FOR_FILES.fullmatch(key)
    }
    if "lfs.url" in settings:
        settings["lfs.url"] = without_credentials(settings["lfs.url"])
    if (hooks := source.config.get("core.hookspath")) and not hooks.startswith(("/", "~")):
        settings["core.hookspath"] = hooks  # They are in the working tree, as husky has them.
    fetch_url, push_url = _origin(source)
    if fetch_url:
        settings["remote.origin.url"] = fetch_url
    else:
        settings |= _submodule_urls(source, home, base)
    if push_url and _has_working_tree(push_url):
        push_url = None
    if fetch_url and not push_url:
        settings[f"url.{NO_PUSH}.pushinsteadof"] = fetch_url
    elif push_url and push_url != fetch_url:
        settings["remote.origin.pushurl"] = push_url
    return settings


def excludes(source: Source) -> bytes:
    config_home = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    paths = [Path(source.name, os.path.expanduser(source.config.get("core.excludesfile", f"{config_home}/git/ignore")))]
    if not source.is_url:
        paths.append(source.common_folder / "info" / "exclude")
    return b"\n".join(path.read_bytes().removeprefix(b"\xef\xbb\xbf") for path in paths if path.is_file())


def hooks(source: Source) -> list[Path]:
    """The source's git hooks for commits and pushes, and the files that they may need beside them."""
    configured = os.path.expanduser(source.config.get("core.hookspath", ""))
    are_in_working_tree = configured and not os.path.isabs(configured)  # They then come with the checkout.
    has_no_folder = source.is_url and not configured
    if are_in_working_tree or has_no_folder:
        return []
    folder = Path(configured) if configured else source.common_folder / "hooks"
    return sorted(path for path in folder.glob("*") if path.is_file() and not _NOT_FOR_COMMITS.fullmatch(path.name))


def copied_files(source: Source, patterns: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """Each entry of `workspace.copy`, and the files that it stands for."""
    for pattern in patterns:
        if source.is_url:
            raise WorkspaceError("workspace.copy takes files from the repository's folder. Make workspace.repo a path.")
        if os.path.isabs(pattern) or {"..", ".git"} & {*Path(pattern).parts}:
            raise WorkspaceError(
                f"workspace.copy: {pattern} is not in the repository's folder. Give a path from there."
            )
        literal = glob.escape(pattern) if os.path.lexists(Path(source.name, pattern)) else pattern
        matches = [Path(source.name, each) for each in glob.glob(literal, root_dir=source.name, recursive=True)]
        files = (path for match in matches for path in (match, *match.rglob("*")) if path.is_file())
        names = {path.relative_to(source.name) for path in files}
        yield pattern, sorted(str(name) for name in names if ".git" not in name.parts)


def _origin(source: Source) -> tuple[str | None, str | None]:
    """Where the user's own `git fetch origin` and `git push` go."""
    if source.is_url or not _has_working_tree(source.name):  # A bare repository is itself where pushes go.
        return source.name, source.name
    remotes = [found[1] for key in source.config if (found := re.fullmatch(r"remote\.(.+)\.url", key))]
    if not remotes:
        return None, None
    remote = "origin" if "origin" in remotes else remotes[0]
    pushed_to = source.config.get("remote.pushdefault", remote)
    fetch_url, push_url = source.remote_url(remote), source.remote_url(pushed_to, "--push")
    return fetch_url and without_credentials(fetch_url), push_url and without_credentials(push_url)


def _has_working_tree(url: str) -> bool:
    if not (path := local_path(url)):
        return False
    for folder in (Path(path, ".git"), Path(path), Path(f"{path}.git")):  # As git looks for it.
        if listed := replace(Git(folder), settings=()).ask("worktree", "list", "--porcelain"):
            return "\nHEAD " in listed
    return False


def _submodule_urls(source: Source, home: Git, base: str) -> dict[str, str]:
    """With no remote, a relative URL starts at the repository's own folder."""
    listed = home.ask("config", "-z", "--blob", f"{base}:.gitmodules", "--get-regexp", r"^submodule\..*\.url$") or ""
    urls = dict(entry.partition("\n")[::2] for entry in listed.split("\0"))
    relative = {key: url for key, url in urls.items() if url.startswith(("./", "../"))}
    return {key: posixpath.normpath(posixpath.join(source.name, url)) for key, url in relative.items()}
