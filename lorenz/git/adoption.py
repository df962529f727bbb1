"""Taking over the branches that Lorenz kept before it had a home repository."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path
from posixpath import basename
from typing import NamedTuple

from lorenz.git.records import digest
from lorenz.git.repository import FROM_RUNS
from lorenz.git.source import Listing, Source
from lorenz.git.store import BranchStore
from lorenz.hosts.workspace import WorkspaceError


class FormerBranch(NamedTuple):
    """A branch that the last release kept for a slot."""

    tips: dict[str, str]  # Of the branch itself, and of those that were put beside it.
    latest: str  # The name of the one where the work ends.


def slots_run(ledger: str, issue_id: str) -> list[tuple[int, int]]:
    """Each slot in which this project has run the issue, with the ensemble's size."""
    if not Path(ledger).exists():
        return []
    query = """SELECT DISTINCT coalesce(json_extract(body, '$.slot_index'), 0),
        coalesce(json_extract(body, '$.ensemble_size'), 1) FROM runs WHERE issue_id = ?
        AND json_extract(body, '$.role') IS NOT 'reviewer'
        AND (json_type(body, '$.progress') IS NULL OR json_extract(body, '$.progress.workspace_path') != '')"""
    try:
        with closing(sqlite3.connect(f"{Path(ledger).absolute().as_uri()}?mode=ro", uri=True, timeout=30)) as db:
            return db.execute(query, [issue_id]).fetchall()
    except sqlite3.Error as error:
        raise WorkspaceError(f"could not read the runs in {ledger}: {error}") from None


def former_branch(store: BranchStore, branch: str, listing: Listing) -> FormerBranch | None:
    """Find such a branch, and fetch its commits into the home repository."""
    repositories = [(store.source, listing.refs if store.source.is_url else store.git.refs("refs/heads"))]
    if store.source.is_url and (cache := _former_cache(store.source.name)).is_dir():
        repositories.append((kept := Source(str(cache)), kept.git.refs("refs/heads")))
    tips: dict[str, str] = {}
    pattern = re.compile(rf"refs/heads/({re.escape(branch)}(\+.+)?)")
    for repository, refs in repositories:
        found = {match[1]: target for ref, target in refs.items() if (match := pattern.fullmatch(ref))}
        store.home.fetch(repository, found.values(), FROM_RUNS)
        tips |= {
            name: new for name, new in found.items() if name not in tips or not store.home.contains(tips[name], new)
        }
    if not tips:
        return None
    latest = ""
    for name in sorted(name for name in tips if "+other-" not in name):
        if not latest or store.home.contains(tips[name], tips[latest]):
            latest = name
    return FormerBranch(tips, latest)


def _former_cache(url: str) -> Path:
    name = re.sub(r"[^\w-]", "_", basename(url.rstrip("/")).removesuffix(".git"), flags=re.ASCII)
    return Path.home() / ".lorenz" / "repos" / f"{name[:40]}-{digest(url)}.git"
