"""Moving the base forward to a merge that has passed, once, however often that is asked for."""

from contextlib import suppress

from lorenz.delivery import user_repository
from lorenz.delivery.errors import GIT_ERRORS, printable
from lorenz.delivery.repositories import Repositories, current_commit
from lorenz.git import large_files
from lorenz.git.keeping import put_away
from lorenz.git.repository import FROM_SOURCE
from lorenz.git.slots import Slot
from lorenz.git.source import PUSH_SECONDS
from lorenz.hosts.workspace import WorkspaceError
from lorenz.model.delivery import Merge, Proposal, Publish, Published

PUT_AWAY_TRIES = 2


def publish(request: Publish) -> Published:
    merge, first, refusal = request.merge, request.proposals[0], None
    user_repository.recover(first.checkout.state_folder)
    try:
        with (repositories := Repositories(first)).slot(first) as slot:
            now_at = _fetch_base(slot, merge)
        can_fast_forward = now_at == merge.base and merge.tip != merge.base
        if can_fast_forward and not first.checkout.follows_forge:  # There only the forge merges.
            try:
                move_base = _push if slot.source.is_url else user_repository.fast_forward
                move_base(slot, merge)
            except GIT_ERRORS as error:
                refusal = printable(error)
            # Only the repository can tell, since a push may be taken and its answer lost.
            with (repositories := Repositories(first)).slot(first) as slot:
                now_at = _fetch_base(slot, merge)
    except GIT_ERRORS as error:
        return Published(request.id, obstacle=printable(error), is_unknown=True)
    if not (now_at and repositories.home.contains(now_at, merge.tip)):
        return Published(request.id, obstacle=refusal if now_at == merge.base else None)
    for proposal in request.proposals:
        put_away_branches(repositories, proposal, proposal.landed_as or merge.tip)
    return Published(request.id, has_landed=True)


def put_away_branches(
    repositories: Repositories, proposal: Proposal, landed_as: str, merged: str | None = None
) -> None:
    """Delete the branches of an issue that has landed. `merged` is the commit that landed, if not the proposal's."""
    for _ in range(PUT_AWAY_TRIES):
        with suppress(*GIT_ERRORS), repositories.slot(proposal) as slot:  # A branch that stays does no harm.
            _put_away(repositories, slot, merged or current_commit(slot, proposal), landed_as)
            break


def _fetch_base(slot: Slot, merge: Merge) -> str | None:
    if commit := slot.listing.refs.get(f"refs/heads/{merge.branch}"):
        slot.home.fetch(slot.source, [commit], FROM_SOURCE)
    return commit


def _push(slot: Slot, merge: Merge) -> None:
    source = slot.source
    git = source.logged_in(slot.home.git).within(PUSH_SECONDS)
    try:
        large_files.push(slot.store, source, merge.tip)
        git("push", "-q", "--no-follow-tags", "--", source.name, f"{merge.tip}:refs/heads/{merge.branch}")
    except WorkspaceError as error:
        raise WorkspaceError(
            f"{source.name} refused the push to {merge.branch}: {error} Let the daemon's account push there."
        ) from None


def _put_away(repositories: Repositories, slot: Slot, submitted: str, landed_as: str) -> None:
    tips = repositories.tips(slot)
    numbers = range(slot.spec.ensemble_size)
    slots = [slot, *(Slot(slot.home, slot.spec, slot.source, number) for number in numbers if number != slot.number)]
    with user_repository.writing(slot):
        for each in (each for each in slots if each.is_known):
            put_away(each, landed_as, submitted if each is slot else None, tips)
