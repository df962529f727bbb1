"""Committing what an agent left, when it hands off."""

import os
from collections.abc import Collection

from lorenz.git.merging import Conflict
from lorenz.git.signing import signed_commit
from lorenz.git.snapshots import Snapshot, has_work_at_head, inner_repositories
from lorenz.git.working_copy import START, WorkingCopy


def obstacle(copy: WorkingCopy, snapshot: Snapshot, copied: Collection[bytes], apart: Collection[str]) -> str | None:
    """Why there can be no commit that holds the work, in words for the agent."""
    if unmerged := [os.fsdecode(path) for path, change in snapshot.status.changes.items() if change.is_unmerged]:
        return f"There are unresolved conflicts in {Conflict(unmerged)}. Resolve them, and `git add` each file."
    if copy.in_progress == "bisect":
        return "A bisect is in progress. End it with `git bisect reset`."
    if copy.in_progress not in (None, "merge"):
        return f"A {copy.in_progress} is in progress. End it with `git {copy.in_progress} --continue` or `--abort`."
    for inner in inner_repositories(copy, snapshot.status, apart=apart):
        if has_work_at_head(inner):
            return (
                f"{inner.copy.folder} is a git repository of its own, so the commit would lack the work in it. Commit "
                "and push that work there. Or, if its files belong to this repository, delete its .git, and run "
                "`git rm --cached` on the folder if it was added."
            )
    if copied and copy.head:
        paths = [f":(literal){os.fsdecode(path)}" for path in copied]
        if commit := copy.ask("rev-list", "-1", "--no-merges", "--full-history", copy.head, f"^{START}", "--", *paths):
            return (
                f"Commit {commit[:8]} holds a file that workspace.copy put here, and such files must not be committed. "
                "Take it out of the history."
            )
    return None


def needs_commit(copy: WorkingCopy, snapshot: Snapshot) -> bool:
    return copy.is_unborn or copy.in_progress == "merge" or snapshot.tree != copy.head_tree()


def commit(copy: WorkingCopy, snapshot: Snapshot, message: str) -> str:
    """Commit the snapshot on HEAD, as the user and signed as the user signs. This concludes a resolved merge."""
    assert copy.head
    merged = copy.run(f"contents {copy.private('MERGE_HEAD')}").decode().split()
    parents = list(dict.fromkeys([copy.head, *merged]))
    signs = copy.git("config", "--type=bool", "--default=false", "commit.gpgsign").strip() == b"true"
    text = f"{message.replace(chr(0), '').strip()}\n".encode(errors="replace")
    if signs:
        made = signed_commit(copy, snapshot.tree, parents, text)
    else:
        links = (word for parent in parents for word in ("-p", parent))
        made = copy.git("commit-tree", "--no-gpg-sign", *links, snapshot.tree, stdin=text).decode().strip()
    # The index first: if nothing follows, the work is merely staged.
    copy.install_index(snapshot.status.flagged)
    copy.write_refs(["update-ref", "-m", "commit: hand-off", "HEAD", made, "" if copy.is_unborn else copy.head])
    copy.run(
        f"rm -f {' '.join(map(copy.private, ('MERGE_HEAD', 'MERGE_MSG', 'MERGE_MODE', 'SQUASH_MSG', 'AUTO_MERGE')))}"
    )
    return made
