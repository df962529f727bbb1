"""One slot as the home repository sees it: its record, its branch's repository, and its base."""

import itertools
import os
from functools import cached_property

from msgspec.structs import replace

from lorenz.git.adoption import former_branch, slots_run
from lorenz.git.inheritance import commit_settings
from lorenz.git.merging import foundation, has_change_of
from lorenz.git.messages import FormerCheckout, Work
from lorenz.git.names import candidates, usual_branch
from lorenz.git.records import Records, SlotRecord, write_durably
from lorenz.git.repository import FROM_SOURCE, HomeRepository
from lorenz.git.source import Base, Listing, Source
from lorenz.git.store import BranchStore
from lorenz.hosts.workspace import WorkspaceError
from lorenz.model.workspaces import Change, CheckoutSpec


class Slot:
    """Use it while the home repository is open."""

    def __init__(self, home: HomeRepository, spec: CheckoutSpec, source: Source, number: int) -> None:
        self.home, self.spec, self.number = home, spec, number
        self.records = Records(home.path)
        self._record = self.records.find(spec.owner, number)
        self.source = self._own_source(source)

    @property
    def record(self) -> SlotRecord:
        if self._record is None:
            self.refresh()
        assert self._record
        return self._record

    @property
    def is_known(self) -> bool:
        return self._record is not None

    @cached_property
    def store(self) -> BranchStore:
        return BranchStore(self.home, self.source)

    @property
    def listing(self) -> Listing:
        return self.source.listing()

    @cached_property
    def settings(self) -> dict[str, str]:
        return commit_settings(self.source)

    @property
    def blocker_commits(self) -> list[str]:
        return [*(commit for commits in self.record.blockers.values() for commit in commits), *self.record.foundations]

    def of_change(self, change: Change) -> "Slot":
        """The slot that submitted it."""
        spec = replace(self.spec, owner=change.owner, identifier=change.identifier, slot=change.slot)
        return Slot(self.home, spec, self.source, change.slot)

    def save(self) -> None:
        self.records.save(self.record)

    def refresh(self, former: FormerCheckout | None = None) -> None:
        """Read the source as it is now. A new slot gets its branch."""
        base = self.current_base()
        if self._record is None:
            self._record = self._begin(base, former)
        self._record.source, self._record.base, self._record.base_name = self.source.name, base.target, base.name
        self.save()

    def source_refs(self) -> dict[str, str]:
        """The source's own branches and tags, which leaves out those that Lorenz keeps."""
        claims = self.store.claims

        def is_kept(ref: str) -> bool:
            return ref.startswith("refs/heads/lorenz") and claims.is_claimed(ref.removeprefix("refs/heads/"))

        return {ref: target for ref, target in self.listing.refs.items() if ref != "HEAD" and not is_kept(ref)}

    def named_base(self) -> Base:
        """As the source has it. `current_base` also brings it home."""
        return self.source.find_base(self.spec.base or self._implied_base(), self.listing)

    def current_base(self) -> Base:
        base = self.named_base()
        is_object = not self.source.is_remote or base.target in self.listing.refs.values()
        if not (sample := base.target if is_object else next(iter(self.listing.refs.values()), None)):
            raise self.source.no_base(base.target)
        self.home.create_for(sample)
        self.home.fetch(self.source, [*self.source_refs().values(), *[base.target] * is_object], FROM_SOURCE)
        is_branch = self.listing.refs.get(f"refs/heads/{base.name}") == base.target
        if not (commit := base.target if is_branch else self.home.git.commit(base.target)):
            raise self.source.no_base(self.spec.base or "HEAD")
        if not self.spec.base and not self._record and base.name and base.name != self._last_default():
            write_durably(self.home.path / "lorenz" / "base", os.fsencode(base.name))
        return Base(base.name, commit)

    def foundation_of(self, commit: str, *newer_bases: str) -> str:
        record = self.record
        if commit == record.commit and record.foundation:  # The base may have taken it in since.
            return record.foundation
        home, unlanded = self.home, record.unlanded
        found = foundation(home, commit, [*newer_bases, record.base, record.start], self.blocker_commits)
        # It may conflict with a base that the agent has merged, and must not pass for the slot's own change.
        is_left_out = unlanded and not has_change_of(home, found, unlanded) and home.holds(commit, unlanded)
        return unlanded if unlanded and is_left_out else found

    def rename(self) -> None:
        """Someone else has taken the name before the slot made its branch."""
        with self.store.claims.lock():
            self.record.branch = self._allot()
        self.save()

    def _implied_base(self) -> str | None:
        """With no `base`, a slot stays with the branch it started from, and none starts from work under review."""
        head, is_reviewing = self.listing.head, False
        if head and self.home.exists():
            is_reviewing = self.store.claims.is_claimed(head)
        name = self._record.base_name if self._record else self._last_default() if is_reviewing else None
        return name if f"refs/heads/{name}" in self.listing.refs else None

    def _last_default(self) -> str | None:
        path = self.home.path / "lorenz" / "base"
        return os.fsdecode(path.read_bytes()) if path.exists() else None

    def _own_source(self, named: Source) -> Source:
        """Work stays with the repository that it began in, unless that has moved to where the workflow now points."""
        record = self._record
        if record is None or record.source == named.name:
            return named
        first = Source(record.source, self.home.git.cancel)
        try:
            if first.is_url or not first.git.commit(record.start):
                return named
        except WorkspaceError:
            return named
        return named if not named.is_url and named.git.commit(record.start) else first

    def _begin(self, base: Base, former: FormerCheckout | None) -> SlotRecord:
        spec, claims = self.spec, self.store.claims
        with claims.lock():
            adopted = next(filter(self._may_adopt, self._former_names(former)), None)
            kept = former_branch(self.store, adopted, self.listing) if adopted else None
            branch = adopted if adopted and kept else self._allot()
            claims.claim(branch, spec.owner, self.number)
        record = SlotRecord(
            owner=spec.owner,
            slot=self.number,
            source=self.source.name,
            branch=branch,
            base=base.target,
            start=base.target,
        )
        if kept is None:
            if former and former.published and branch == former.branch:  # It was merged and deleted.
                record.has_handed_off, record.commit, record.tip = True, former.published, former.published
            return record
        if self.source.is_url:
            for name, commit in kept.tips.items():
                self.store.move(name, commit, self.store.tip(name))
        if kept.latest:
            head = kept.tips[kept.latest]
            record.has_handed_off, record.commit, record.work = True, head, Work(head)
            record.beside = None if kept.latest == branch else kept.latest
            record.tip = (former and former.published) or kept.tips.get(branch)
            record.start = self.home.git.ask("merge-base", base.target, head) or base.target
        return record

    def _former_names(self, former: FormerCheckout | None) -> list[str]:
        spec, number = self.spec, self.number
        claims, usual = self.store.claims, self._usual_branch()
        likely = itertools.islice(candidates(usual, spec.owner), 4)
        if claimed := [name for name in likely if claims.is_claimed_by(name, spec.owner, number)]:
            return claimed  # The home repository has been deleted since.
        sizes = [size for slot, size in slots_run(spec.ledger, spec.owner.issue_id) if slot == number]
        if former:
            possible = {usual_branch(spec.identifier, number, size) for size in (1, 2)}
            return [former.branch] if former.branch in possible else []
        return [usual_branch(spec.identifier, number, size) for size in sizes and [spec.ensemble_size, *sizes]]

    def _may_adopt(self, branch: str) -> bool:
        claims, owner = self.store.claims, self.spec.owner
        if claims.is_claimed(branch):
            return claims.is_claimed_by(branch, owner, self.number)
        return owner.generation == 0

    def _allot(self) -> str:
        refs = {*self.listing.refs, *self.store.git.refs("refs/heads")}
        if not self.source.is_url:  # A push would meet those.
            remote = self.source.git.refs("refs/remotes/origin")
            refs |= {ref.replace("remotes/origin", "heads", 1) for ref in remote}
        return self.store.claims.allot(self._usual_branch(), self.spec.owner, self.number, refs)

    def _usual_branch(self) -> str:
        return usual_branch(self.spec.identifier, self.number, max(self.spec.ensemble_size, self.number + 1))
