"""The home repository's copy of the forge's branches.

With delivery by pull request, work starts from the forge's base and not from the user's folder, which may be behind or
have commits that were never pushed. Only the Delivery service has the forge's token, so runs read this copy.
"""

from collections.abc import Collection
from contextlib import suppress

import msgspec

from lorenz.git import large_files
from lorenz.git.records import write_durably
from lorenz.git.repository import FETCH, FROM_SOURCE, HomeRepository
from lorenz.git.source import Listing, Source, mirror_path, read_mirror
from lorenz.git.store import BranchStore
from lorenz.hosts.workspace import WorkspaceError
from lorenz.model.repos import Login
from lorenz.sdk import Forge

_OWN_BRANCHES = ("refs/heads/lorenz/", "refs/heads/lorenz-")


def remote_of(forge: Forge) -> Source:
    access = forge.git_access()
    return Source(access.url, login=Login(access.user, access.password, ""))


def refresh(state_folder: str, source: Source, remote: Source, bases: Collection[str | None]) -> None:
    """It fetches only when one of `bases` has moved, since a busy forge's other branches move all day."""
    home, listing, before = HomeRepository(state_folder), remote.listing(), read_mirror(mirror_path(state_folder))
    if "HEAD" not in listing.refs:
        raise WorkspaceError(f"{remote.name} has no default branch. Push one there.")
    found = [remote.find_base(base, listing) for base in bases]
    if before and home.exists() and found == [remote.find_base(base, before) for base in bases]:
        return
    wanted = {f"refs/heads/{name}" for name in (listing.head, *(base.name for base in found))}
    refs = {ref: target for ref, target in listing.refs.items() if ref in wanted or not ref.startswith(_OWN_BRANCHES)}
    with home.opened():
        home.create_for(refs["HEAD"])
        if before is None and not source.is_url:
            with suppress(WorkspaceError):  # It only saves the download of what the folder has.
                home.fetch(source, source.git.refs("refs/remotes/origin").values(), FROM_SOURCE)
    download(home, remote, refs.values(), FROM_SOURCE)
    for base in {base.target for base in found} & {*refs.values()}:
        large_files.fetch(BranchStore(home, source), remote, base)
    write_durably(mirror_path(state_folder), msgspec.json.encode(Listing(refs, listing.head)))


def download(home: HomeRepository, remote: Source, commits: Collection[str], namespace: str) -> None:
    """The home repository is not locked meanwhile, so that a slow forge holds up no run."""
    unsure = home.lacking_pins(commits, namespace)
    if missing := sorted(unsure and unsure - home.pinned(namespace)):
        remote.logged_in(home.git)(*FETCH, "--", remote.name, stdin=missing)
        with home.opened():
            home.pin(*missing, namespace=namespace)
