"""Looking after submissions that wait: restacking them, and finding out whether they would merge."""

from msgspec.structs import replace

from lorenz.delivery.errors import GIT_ERRORS, printable
from lorenz.delivery.repositories import Repositories, current_commit, empty_assessment
from lorenz.git.delivering import report
from lorenz.git.keeping import branch_tip, publish
from lorenz.git.merging import Conflict
from lorenz.git.replaying import applied
from lorenz.git.slots import Slot
from lorenz.git.stacking import needs_restack, restack, stacked
from lorenz.model.delivery import Assessment, Proposal, Survey, Surveyed

Merged = str | Conflict  # A commit.


class Surveyor:
    """Answers Surveys. It remembers the last one's trial merges, and does not repeat them."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, ...], Merged] = {}
        self._used: dict[tuple[str, ...], Merged] = {}
        self._queues: dict[str, str] = {}  # By base: that, with each issue's work that has merged so far.

    def survey(self, request: Survey) -> Surveyed:
        self._known, self._used, self._queues = self._used, {}, {}
        repositories, assessments = Repositories(request.proposals[0]), []
        for proposal in request.proposals:
            tried = tuple(change.commit for change in proposal.checkout.stack) if proposal.wants_restack else None
            result = replace(empty_assessment(proposal), stacked_on=tried)
            try:
                with repositories.slot(proposal) as slot:
                    assessments.append(self._assess(repositories, slot, proposal, result))
            except GIT_ERRORS as error:
                assessments.append(replace(result, obstacle=printable(error)))
        return Surveyed(request.id, tuple(assessments))

    def _assess(self, repositories: Repositories, slot: Slot, proposal: Proposal, result: Assessment) -> Assessment:
        base, commit = repositories.base(slot).target, current_commit(slot, proposal)
        if edited := repositories.edited_work(slot, commit):
            result, commit = replace(result, edited=edited), edited.commit or commit
        elif proposal.wants_restack and slot.spec.follows_forge and slot.store.is_checked_out(slot.record.branch):
            where = f"{slot.record.branch} is checked out in {slot.store.name}"
            return replace(result, stacked_on=None, obstacle=f"it must be restacked, and {where}. Switch away from it.")
        elif proposal.wants_restack:
            if conflict := _restack(slot, proposal):
                return replace(result, restack_conflicts=tuple(map(printable, conflict.files)))
            if (commit := current_commit(slot, proposal)) != proposal.commit:
                result = replace(result, restacked=report(slot))
        alone = self._merged(slot, commit, base, with_stack=True)
        if isinstance(alone, Conflict):
            return replace(result, conflicts=tuple(map(printable, alone.files)))
        if not proposal.is_chosen:
            return replace(result, conflicts=())
        queued = self._merged(slot, commit, self._queues.get(base, base), with_stack=False)
        if isinstance(queued, Conflict):
            return replace(result, conflicts=(), clashes=tuple(map(printable, queued.files)))
        self._queues[base] = queued
        return replace(result, conflicts=())

    def _merged(self, slot: Slot, commit: str, onto: str, with_stack: bool) -> Merged:
        key = (commit, onto, *(change.commit for change in slot.spec.stack if with_stack))
        if key not in self._used:
            self._used[key] = self._known[key] if key in self._known else _merge(slot, commit, onto, with_stack)
        return self._used[key]


def _merge(slot: Slot, commit: str, onto: str, with_stack: bool) -> Merged:
    home, tip = slot.home, stacked(slot, onto) if with_stack else onto
    if not isinstance(tip, str):
        return tip[1]
    if home.contains(tip, commit):
        return tip
    tree = applied(home, slot.foundation_of(commit), commit, tip)
    return tree if isinstance(tree, Conflict) else home.commit_state(tree, "-", tip)


def _restack(slot: Slot, proposal: Proposal) -> Conflict | None:
    """Restack a submission, unless an agent or a person has changed it. Its landing does not depend on this."""
    record, work = slot.record, slot.record.work
    is_on_branch = branch_tip(slot) == record.commit and not record.beside
    latest = record.after_restacks(proposal.commit)
    is_untouched = work is not None and work.head == latest and record.run_number <= slot.spec.run_number
    if work is None or not record.commit:
        return None
    if not is_on_branch or not is_untouched or slot.store.is_checked_out(record.branch):
        return None
    if needs_restack(slot, work):
        before = record.stacked_work(work)
        moved, conflict = restack(slot, work)
        if conflict is not None:
            return conflict  # The next run meets it again, and is told what to merge.
        record.restacks = {old: moved.head for old in (proposal.commit, latest) if old != moved.head}
        record.change_work(moved, None)
        record.before_restack = record.before_restack or before
        slot.save()
        latest = moved.head
    if latest != record.commit:
        publish(slot, latest, slot.foundation_of(latest), is_hand_off=True)
    return None
