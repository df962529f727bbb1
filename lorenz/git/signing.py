"""Signing a commit for a workspace. It needs the user's keys, so it happens outside the workspace and its sandbox."""

import re
import shlex
from collections.abc import Sequence

from lorenz.git.errors import GitError
from lorenz.git.working_copy import WorkingCopy

_OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


def signed_commit(copy: WorkingCopy, tree: str, parents: Sequence[str], message: bytes) -> str:
    """The commit is then among the workspace's objects. Raises GitError."""
    if not all(map(_OBJECT_ID.fullmatch, (tree, *parents))):  # They were read where an agent works.
        raise GitError("the commit's tree or parents are no object ids. Check .git/MERGE_HEAD")
    folder = '"$scratch"/signing'
    git = f"git --git-dir={folder} {shlex.join(copy.options())}"
    arguments = shlex.join(["-S", *(word for parent in parents for word in ("-p", parent)), tree])
    with copy.shell.open_outside() as shell:
        commit = shell.run(
            f"git init -q --bare --template= --object-format={shlex.quote(copy.object_format)} {folder} && "
            f"echo {copy.common('objects')} >{folder}/objects/info/alternates && "
            f'made=$({git} commit-tree {arguments}) && {git} cat-file commit "$made"',
            message,
        )
    return copy.git("hash-object", "-t", "commit", "-w", "--stdin", stdin=commit).decode().strip()
