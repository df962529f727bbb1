"""Keeping the git worktrees in a removed folder usable, such as one that `after_create` made with `git worktree add`.

A worktree's HEAD and index are in its repository, which `git worktree prune` clears of those that are gone. So a copy
goes along in the folder's metadata. This runs no git, and so obeys nothing that an agent has configured.
"""

import shlex
from pathlib import Path
from posixpath import join

from lorenz.hosts.host import UnreachableError
from lorenz.hosts.issue_folder import IssueFolder
from lorenz.hosts.script import ABSOLUTE_PATH, run_script

TIMEOUT_MS = 600_000

_FUNCTIONS = Path(__file__).with_name("worktrees.sh").read_text(encoding="utf-8")


def save_worktrees(folder: IssueFolder) -> None:
    _run("save", folder)


def relink_worktrees(folder: IssueFolder) -> None:
    """After restoring, perhaps under another name."""
    if folder.host.kind(_copies(folder)) == "folder":
        _run("relink", folder)


def _copies(folder: IssueFolder) -> str:
    return join(folder.metadata, "linked-worktrees")


def _run(function: str, folder: IssueFolder) -> None:
    call = shlex.join([function, folder.path, _copies(folder)])
    result = run_script(folder.host, f"{ABSOLUTE_PATH}\n{_FUNCTIONS}\n{call}", "/", TIMEOUT_MS)
    if result.status == 0:
        return
    if outage := folder.host.outage:
        raise UnreachableError(outage)
    raise OSError(f"could not {function} its git worktrees: {result.end.strip()[-500:] or result.status}")
