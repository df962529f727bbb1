"""Pushing a submission, and seeing to it that one pull request has it."""

from msgspec.structs import replace

from lorenz.delivery.batches import require_blockers, require_own_change
from lorenz.delivery.errors import printable
from lorenz.delivery.pulls.connection import Connection
from lorenz.delivery.pulls.outgoing import outgoing
from lorenz.delivery.pulls.watching import read_pull
from lorenz.git import large_files
from lorenz.git.errors import GitError
from lorenz.git.leaks import find_leak
from lorenz.git.merging import has_taken_in, unmatched
from lorenz.git.names import candidates, clashes
from lorenz.git.slots import Slot
from lorenz.git.source import PUSH_SECONDS
from lorenz.git.stacking import stacked
from lorenz.hosts.workspace import WorkspaceError
from lorenz.model.forge import PullRequest
from lorenz.model.forge_requests import ForgeAnswer, Proposed, ProposePull, TrackedPull
from lorenz.model.keywords import closing_words


def propose(connection: Connection, request: ProposePull) -> ForgeAnswer:
    subject, forge = request.subject, connection.forge
    known, commit = subject.pull, subject.proposal.commit
    pull = forge.read(known.number) if known.number and known.is_open else None
    if pull and pull.state != "open":  # A push would bring back the branch of one that a person has just finished.
        return ForgeAnswer(request.id, readings=(read_pull(connection, subject, pull),))
    connection.refresh_mirror(known.own_base)
    slot, base = _checked(connection, request)
    is_still_ours = known.is_open or connection.tip(known.branch) in (None, known.pushed, *known.pushing)
    branch = known.branch if known.branch and is_still_ours else _free_branch(connection, subject, slot)
    pull = pull or _find_unrecorded_pull(connection, subject, branch)
    proposed = Proposed(branch=branch)
    if not pull or pull.state == "open":
        proposed = _push(connection, subject, slot, branch, base)
        if proposed.pushed is None:
            return ForgeAnswer(request.id, proposed=proposed)
    target = request.stacked_on or base
    is_aimed_already = pull and (pull.number, request.stacked_on) == (known.number, known.stacked_on)
    if pull is None:
        title, body = (
            outgoing(connection.strict_redactor, request.title),
            outgoing(connection.strict_redactor, request.body),
        )
        pull = forge.read(forge.open(branch, target, title, body))
    elif pull.state == "open" and pull.base != target and not is_aimed_already:  # Else a person has changed it.
        forge.retarget(pull.number, target)
        pull = replace(pull, base=target)
    proposed = replace(proposed, pushed=commit, number=pull.number, url=pull.url, base=pull.base)
    return ForgeAnswer(request.id, proposed=proposed)


def _checked(connection: Connection, request: ProposePull) -> tuple[Slot, str]:
    """The slot and its base's name. Raises WorkspaceError if the commit would bring code that is not its own."""
    proposal = request.subject.proposal
    with (repositories := connection.repositories(proposal)).slot(proposal) as slot:
        base = repositories.base(slot)
        if not base.name or not connection.tip(base.name):
            raise WorkspaceError(f"the base, {slot.spec.base}, is no branch on the forge. Correct workspace.base.")
        require_blockers(slot, proposal)
        foundation = slot.foundation_of(proposal.commit)
        if not any(slot.home.contains(change.commit, foundation) for change in slot.spec.stack):
            allowed = stacked(slot, base.target)
            require_own_change(slot, foundation, allowed if isinstance(allowed, str) else base.target)
    return slot, base.name


def _free_branch(connection: Connection, subject: TrackedPull, slot: Slot) -> str:
    """A name for the branch on the forge that nobody else uses. One with a commit that we sent is ours."""
    refs = connection.remote.listing().refs
    return next(
        name
        for name in candidates(slot.record.branch, slot.spec.owner)
        if connection.tip(name) in subject.pull.pushing or not clashes(name, refs)
    )


def _find_unrecorded_pull(connection: Connection, subject: TrackedPull, branch: str) -> PullRequest | None:
    """One that an earlier try has opened, or that a person has opened or reopened."""
    if not (number := connection.forge.find(branch)):
        return None
    pull = connection.forge.read(number)
    is_of_an_earlier_try = number != subject.pull.number and pull.head in subject.pull.pushing
    return pull if pull.state == "open" or is_of_an_earlier_try else None


def _push(connection: Connection, subject: TrackedPull, slot: Slot, branch: str, base: str) -> Proposed:
    remote, commit, tip = connection.remote, subject.proposal.commit, connection.tip(branch)
    if tip == commit:
        return Proposed(branch=branch, pushed=commit)
    if tip:
        connection.download(tip)
        if _would_drop_a_person_s_work(subject, slot, tip):
            return Proposed(branch=branch, incoming=tip)
    if leak := find_leak(slot.store, commit, [slot.record.base, *filter(None, [tip])], connection.strict_redactor):
        return Proposed(branch=branch, leak=printable(leak))
    if closes := _find_closing(slot, commit, [connection.tip(base), tip]):
        return Proposed(branch=branch, closes=printable(connection.strict_redactor.code(closes)))
    ref, git = f"refs/heads/{branch}", remote.logged_in(slot.home.git).within(PUSH_SECONDS)
    try:
        large_files.push(slot.store, remote, commit)
        lease = f"--force-with-lease={ref}:{tip or ''}"
        git.using(LC_ALL="C")("push", "-q", "--no-follow-tags", lease, "--", remote.name, f"{commit}:{ref}")
    except GitError as error:
        if "[remote rejected]" not in str(error):  # Git's own word for a refusal, whatever the forge's is.
            raise WorkspaceError(f"the push to {branch} failed: {error} Check that the token may push.") from None
        return Proposed(branch=branch, rejection=printable(connection.redactor.text(str(error))))
    return Proposed(branch=branch, pushed=commit)


def _find_closing(slot: Slot, commit: str, public: list[str | None]) -> str | None:
    """Where a message of the agent's would close an issue other than its own."""
    theirs = _by_people(slot)
    for each in slot.home.commits(commit, without=[slot.foundation_of(commit), *public]):
        message = "" if each in theirs else slot.home.git("show", "-s", "--no-show-signature", "--format=%B", each)
        if words := closing_words(message, slot.spec.owner.issue_id):
            return f'"{words}" in commit {each[:8]}'
    return None


def _would_drop_a_person_s_work(subject: TrackedPull, slot: Slot, tip: str) -> bool:
    known, commit = subject.pull, subject.proposal.commit
    if tip not in (known.pushed, *known.pushing):
        return not has_taken_in(slot.home, commit, known.pushed, tip)
    return known.is_open and not _by_people(slot).isdisjoint(unmatched(slot.home, tip, commit))


def _by_people(slot: Slot) -> set[str]:
    owner = slot.spec.owner
    return {each for record in slot.records.of_issue(owner.issue_id, owner.generation) for each in record.by_people}
