"""Merging a batch of approved submissions onto today's base, in the home repository."""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from lorenz.delivery.base_checkout import BaseCheckout
from lorenz.delivery.errors import GIT_ERRORS, printable
from lorenz.delivery.repositories import Repositories, current_commit, empty_assessment
from lorenz.delivery.user_repository import recover
from lorenz.git.blockers import unmerged_work
from lorenz.git.leaks import find_leak
from lorenz.git.merging import Conflict, commit_as_user, has_change_of
from lorenz.git.replaying import applied, replayed
from lorenz.git.slots import Slot
from lorenz.git.source import Base
from lorenz.hosts.workspace import WorkspaceError
from lorenz.model.delivery import Assessment, BatchMerged, Merge, MergeBatch, Proposal
from lorenz.model.settings import MergeMethod
from lorenz.workflow.redaction import Redactor
from lorenz.workflow.user_files import in_home


def merge_batch(request: MergeBatch) -> BatchMerged:
    recover(request.proposals[0].checkout.state_folder)
    batch = _Batch(Repositories(request.proposals[0]), request.method, request.secrets)
    if request.unless_base and batch.base_of(request.proposals[0]) == request.unless_base:
        return BatchMerged(request.id)
    assessments = tuple(map(batch.add, request.proposals))
    merge = batch.merge if any(each.merged for each in assessments) else None
    has_passed = merge is not None and merge.tree in batch.passed_trees
    return BatchMerged(request.id, assessments, merge, has_passed)


class _Batch:
    """A merge in progress. Its base is that of the first proposal that merges, and others wait for a later batch."""

    def __init__(self, repositories: Repositories, method: MergeMethod, secrets: tuple[str, ...]) -> None:
        self.merge: Merge | None = None
        self.passed_trees: set[str] = set()
        self._repositories, self._home, self._method = repositories, repositories.home, method
        self._target: tuple[str, Base] | None = None
        self._checkout: BaseCheckout | None = None
        self._merged: set[str] = set()
        self._secrets = secrets

    @cached_property
    def _redactor(self) -> Redactor:
        return Redactor([*self._secrets, *in_home(os.environ)])

    def base_of(self, proposal: Proposal) -> str | None:
        # `add` meets the same error, and reports it.
        with suppress(*GIT_ERRORS), self._repositories.slot(proposal) as slot:
            return self._repositories.base(slot).target
        return None

    def add(self, proposal: Proposal) -> Assessment:
        if not self._merged.issuperset(proposal.needs):
            return empty_assessment(proposal)
        try:
            with self._repositories.slot(proposal) as slot:
                return self._add(proposal, slot)
        except GIT_ERRORS as error:
            return replace(empty_assessment(proposal), obstacle=printable(error))

    def _add(self, proposal: Proposal, slot: Slot) -> Assessment:
        home, base, result = self._home, self._repositories.base(slot), empty_assessment(proposal)
        if not self._merged and self._target != (slot.source.name, base):
            self._begin(slot, base)
        if self.merge is None or self._target != (slot.source.name, base):
            return result
        commit, tip = current_commit(slot, proposal), self.merge.tip
        if edited := self._repositories.edited_work(slot, commit):
            return replace(result, edited=edited)
        require_blockers(slot, proposal)
        foundation = slot.foundation_of(commit)
        if slot.spec.follows_forge:
            require_own_change(slot, foundation, base.target)
        tree = self.merge.tree if home.contains(tip, commit) else applied(home, foundation, commit, tip)
        if isinstance(tree, Conflict):
            # What it conflicts with may yet fail its check, and is not in the base for its agent to merge.
            files = tuple(map(printable, tree.files))
            return result if tip != base.target else replace(result, conflicts=files, branch=self.merge.branch)
        if tree != self.merge.tree:
            if self._checkout:
                if path := self._checkout.first_changed(home.git, self.merge.tree, tree, proposal.protected):
                    return replace(result, protected=printable(path))
                if not slot.spec.follows_forge:
                    self._checkout.require_no_overwrite(home.git, self.merge.tree, tree)
            tip = self._commit(slot, proposal, foundation, commit, tree)
            is_pushed = slot.source.is_url and not slot.spec.follows_forge
            if is_pushed and (leak := find_leak(slot.store, tip, [self.merge.tip], self._redactor)):
                return replace(result, leak=printable(leak))
            home.pin(tip)
            self.merge = replace(self.merge, tip=tip, tree=tree)
        if proposal.has_passed and commit == proposal.commit:
            self.passed_trees.add(home.tree(commit))
        self._merged.add(proposal.issue_id)
        return replace(result, merged=tip)

    def _begin(self, slot: Slot, base: Base) -> None:
        branch = _branch_to_land_on(slot, base)
        if slot.source.is_url:
            self._checkout = None
        elif slot.spec.follows_forge:  # Nothing is written there, but the next pull brings what has merged.
            folder = Path(slot.source.name)
            self._checkout = BaseCheckout(folder) if (folder / ".git").exists() else None
        else:
            self._checkout = BaseCheckout.find(slot.source, branch)
        self._target = slot.source.name, base
        self.merge = Merge(branch=branch, base=base.target, tip=base.target, tree=self._home.tree(base.target))

    def _commit(self, slot: Slot, proposal: Proposal, foundation: str, commit: str, tree: str) -> str:
        assert self.merge
        home, settings, tip, message = self._home, slot.settings, self.merge.tip, proposal.message
        if slot.spec.follows_forge:  # It is only for the check, so nobody signs it.
            return home.commit_state(tree, slot.spec.identifier, tip)
        if self._method == "squash":
            return commit_as_user(home, settings, tree, [tip], message)
        # An agent's commits are not signed, so they stay only if no signature is needed and the base has all of their
        # other ancestors.
        may_keep_commits = settings.get("commit.gpgsign") != "true" and home.contains(tip, foundation)
        if self._method == "rebase":
            may_keep_commits &= foundation == tip and not home.commits(commit, "-1", "--merges", without=[tip])
        own = commit
        if not may_keep_commits:
            own = str(replayed(home, settings, foundation, commit, tip, message, slot.blocker_commits))
        return own if self._method == "rebase" else commit_as_user(home, settings, tree, [tip, own], message)


def _branch_to_land_on(slot: Slot, base: Base) -> str:
    named, ref = slot.spec.base, f"refs/heads/{base.name}"
    is_remote_branch = not slot.source.is_remote and named not in (None, "HEAD", base.name, ref)
    if not base.name or is_remote_branch or ref not in slot.listing.refs:
        raise WorkspaceError(
            f"the base, {named or 'HEAD'}, is no branch of {slot.source.name}, so nothing can land on it. "
            "Set workspace.base to one, such as main."
        )
    return base.name


def require_own_change(slot: Slot, foundation: str, allowed: str) -> None:
    """Raises WorkspaceError if the commit's history has more than `allowed`. A forge would merge all of it."""
    if not has_change_of(slot.home, allowed, foundation):
        raise WorkspaceError(
            f"it builds on commit {foundation[:8]}, which its base on the forge lacks, and which would be merged with "
            f"it. Push that to the base, or run `lorenz rework {slot.spec.identifier} TEXT` to have it rebased."
        )


def require_blockers(slot: Slot, proposal: Proposal) -> None:
    for blocker in (each for each in slot.spec.blockers if each.issue_id not in proposal.needs):
        if branches := ", ".join(unmerged_work(slot, blocker)):
            raise WorkspaceError(
                f"its blocker {blocker.identifier} was finished without landing. Run `lorenz land "
                f"{blocker.identifier}`, or delete the branch {branches} to go on without that work."
            )
