"""A pull request's last steps: taking in its base, the merge, and the clean-up after that."""

from contextlib import suppress

from lorenz.delivery.errors import GIT_ERRORS, printable
from lorenz.delivery.publishing import put_away_branches
from lorenz.delivery.pulls.connection import Connection
from lorenz.delivery.pulls.outgoing import outgoing
from lorenz.delivery.pulls.watching import read_pull
from lorenz.delivery.repositories import current_commit
from lorenz.git import merging
from lorenz.git.delivering import report
from lorenz.git.keeping import branch_tip, publish
from lorenz.git.messages import Work
from lorenz.git.slots import Slot
from lorenz.git.source import PUSH_SECONDS
from lorenz.hosts.workspace import WorkspaceError
from lorenz.model.forge_requests import CatchUp, FinishPull, ForgeAnswer, MergePull
from lorenz.sdk import ForgeError


def catch_up(connection: Connection, request: CatchUp) -> ForgeAnswer:
    proposal = request.subject.proposal
    connection.refresh_mirror(request.subject.pull.own_base)
    with (repositories := connection.repositories(proposal)).slot(proposal) as slot:
        record, base, commit = slot.record, repositories.base(slot), current_commit(slot, proposal)
        is_in_place = branch_tip(slot) in (proposal.commit, commit) and record.run_number <= slot.spec.run_number
        if not is_in_place or record.beside or slot.store.is_checked_out(record.branch):
            raise WorkspaceError(
                f"the forge wants {base.name} merged into it, and {record.branch} in {slot.store.name} is checked out "
                "or has been changed. Switch away from that branch, or update the pull request on the forge."
            )
        head = merging.merge(slot.home, commit, base.target, f"Merge {base.name}", slot.settings)
        if isinstance(head, merging.Conflict):
            return ForgeAnswer(request.id, conflicts=tuple(map(printable, head.files)))
        if head != proposal.commit:
            _put_on_branch(slot, proposal.commit, head)
        return ForgeAnswer(request.id, caught_up=report(slot) if head != proposal.commit else None)


def _put_on_branch(slot: Slot, submitted: str, head: str) -> None:
    """As after a restack, the workspace is brought up to it when the next run starts."""
    record = slot.record
    slot.home.pin(head)
    if work := record.work:
        record.before_restack = record.before_restack or record.stacked_work(work)
    moved = merging.moved_onto(slot.home, work, head) if work and work.head == submitted else None
    if isinstance(moved, Work):
        slot.home.pin(moved.tip)
        record.change_work(moved, None)
    record.restacks = {submitted: head}
    slot.save()
    publish(slot, head, slot.foundation_of(head), is_hand_off=True)


def merge(connection: Connection, request: MergePull) -> ForgeAnswer:
    subject, forge, number = request.subject, connection.forge, request.subject.pull.number
    assert number
    pull = forge.read(number)
    connection.refresh_mirror(pull.base)
    before = read_pull(connection, subject, pull)
    assert before.pull
    is_at_the_commit = before.pushed == pull.head == subject.proposal.commit
    is_as_judged = is_at_the_commit and before.digest == subject.pull.digest and not before.pull.comments
    if pull.state != "open" or pull.is_queued or not is_as_judged:
        return ForgeAnswer(request.id, readings=(before,))
    base = connection.tip(pull.base)
    if request.checked_base not in (None, base) and not forge.has_queue(number):
        return ForgeAnswer(request.id, readings=(before,), has_base_moved=True)
    refusal = "the forge has neither merged nor queued it"
    try:
        forge.merge(
            pull,
            request.method,
            outgoing(connection.strict_redactor, request.title),
            outgoing(connection.strict_redactor, request.body),
        )
    except ForgeError as error:
        refusal = printable(connection.redactor.text(str(error)))
    # Only a read can tell: a person may have merged first, or the reply may have been lost.
    after = read_pull(connection, subject, forge.read(number))
    assert after.pull
    if after.pull.state != "open" or after.pull.is_queued or after.digest != before.digest:
        return ForgeAnswer(request.id, readings=(after,))
    is_by_rule = after.pull.mergeability == "blocked"
    refusal = after.pull.blocked_by if is_by_rule and after.pull.blocked_by else refusal
    is_behind = after.pull.mergeability == "unknown" and not connection.home.contains(pull.head, base or pull.head)
    return ForgeAnswer(request.id, readings=(after,), refusal=refusal, is_by_rule=is_by_rule, may_be_behind=is_behind)


def finish(connection: Connection, request: FinishPull) -> ForgeAnswer:
    pull, proposal = request.subject.pull, request.subject.proposal
    connection.refresh_mirror(pull.base)
    base = connection.tip(pull.base)
    is_shown = base is not None and connection.home.contains(base, pull.merge_commit or base)
    if not is_shown and request.is_patient:  # What builds on it must not start from a base that lacks it.
        raise WorkspaceError(f"{pull.name} is merged, but git does not show that on {pull.base} yet")
    landed_as = (pull.merge_commit if is_shown else None) or base or pull.head
    put_away_branches(connection.repositories(proposal), proposal, landed_as, merged=pull.head)
    with suppress(ForgeError, *GIT_ERRORS):  # A branch that stays does no harm.
        _delete_branch(connection, request)
    return ForgeAnswer(request.id, landed_as=landed_as)


def _delete_branch(connection: Connection, request: FinishPull) -> None:
    """A forge closes the pull requests that target a branch when that is deleted."""
    pull, forge, remote = request.subject.pull, connection.forge, connection.remote
    targeting = {*forge.targeting(pull.branch)}
    for number in sorted(targeting.intersection(request.dependents)):
        forge.retarget(number, pull.base)
    if connection.tip(pull.branch) == pull.head and targeting.issubset(request.dependents):
        ref, git = f"refs/heads/{pull.branch}", remote.logged_in(connection.home.git).within(PUSH_SECONDS)
        git("push", "-q", f"--force-with-lease={ref}:{pull.head}", "--", remote.name, f":{ref}")
