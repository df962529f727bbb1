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
    """One slot's record, branch and base. Use it only while the home repository is open."""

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
        """The slot that submitted this change."""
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
        reservations = self.store.reservations

        def is_kept(ref: str) -> bool:
            return ref.startswith("refs/heads/lorenz") and reservations.is_reserved(ref.removeprefix("refs/heads/"))

        return {ref: target for ref, target in self.listing.refs.items() if ref != "HEAD" and not is_kept(ref)}

    def named_base(self) -> Base:
        """The base, as the source has it. `current_base` also fetches it."""
        return self.source.find_base(self.spec.base or self._implied_base(), self.listing)

    def current_base(self) -> Base:
        base = self.named_base()
        is_object = not self.source.is_remote or base.target in self.listing.refs.values()
        if not (sample := base.target if is_object else next(iter(self.listing.refs.values()), None)):
            raise self.source.no_base(base.target)
        self.home.create_for(sample)
        self.home.fetch(self.source, [*self.source_refs().values(), *([base.target] if is_object else [])], FROM_SOURCE)
        is_branch = self.listing.refs.get(f"refs/heads/{base.name}") == base.target
        if not (commit := base.target if is_branch else self.home.git.commit(base.target)):
            raise self.source.no_base(self.spec.base or "HEAD")
        starts_from_default = not (self.spec.base or self._record)
        if starts_from_default and base.name and base.name != self._last_default():
            write_durably(self.home.path / "lorenz" / "base", os.fsencode(base.name))
        return Base(base.name, commit)

    def foundation_of(self, commit: str, *newer_bases: str) -> str:
        record = self.record
        if commit == record.commit and record.foundation:  # The base may have taken it in since.
            return record.foundation
        home, unlanded = self.home, record.unlanded
        found = foundation(home, commit, [*newer_bases, record.base, record.start], self.blocker_commits)
        # It may conflict with a base that the agent has merged, and must not pass for the slot's own change.
        is_left_out = unlanded and not has_change_of(home, found, unlanded) and home.contains(commit, unlanded)
        return unlanded if unlanded and is_left_out else found

    def rename(self) -> None:
        """Take another branch name, since someone else took this one before the slot made its branch."""
        with self.store.reservations.lock():
            self.record.branch = self._allot()
        self.save()

    def _implied_base(self) -> str | None:
        """With no `base`, a slot stays with the branch it started from, and none starts from work under review."""
        name, head = None, self.listing.head
        is_reviewing = head and self.home.exists() and self.store.reservations.is_reserved(head)
        if self._record:
            name = self._record.base_name
        elif is_reviewing:
            name = self._last_default()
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
        spec, reservations = self.spec, self.store.reservations
        with reservations.lock():
            adopted = next(filter(self._may_adopt, self._former_names(former)), None)
            kept = former_branch(self.store, adopted, self.listing) if adopted else None
            branch = adopted if adopted and kept else self._allot()
            reservations.reserve(branch, spec.owner, self.number)
        record = SlotRecord(
            owner=spec.owner,
            slot=self.number,
            source=self.source.name,
            branch=branch,
            base=base.target,
            start=base.target,
        )
        if kept is None:
            published = former.published if former and former.branch == branch else None
            if published:  # Its branch was merged and deleted.
                record.has_handed_off, record.commit, record.tip = True, published, published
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
        reservations, usual = self.store.reservations, self._usual_branch()
        likely = itertools.islice(candidates(usual, spec.owner), 4)
        if reserved := [name for name in likely if reservations.is_reserved_by(name, spec.owner, number)]:
            return reserved  # The home repository has been deleted since.
        sizes = [size for slot, size in slots_run(spec.ledger, spec.owner.issue_id) if slot == number]
        if former:
            possible = {usual_branch(spec.identifier, number, size) for size in (1, 2)}
            return [former.branch] if former.branch in possible else []
        if not sizes:
            return []  # This project never ran the slot.
        return [usual_branch(spec.identifier, number, size) for size in (spec.ensemble_size, *sizes)]

    def _may_adopt(self, branch: str) -> bool:
        reservations, owner = self.store.reservations, self.spec.owner
        if reservations.is_reserved(branch):
            return reservations.is_reserved_by(branch, owner, self.number)
        return owner.generation == 0

    def _allot(self) -> str:
        refs = {*self.listing.refs, *self.store.git.refs("refs/heads")}
        if not self.source.is_url:  # A push would meet those.
            remote = self.source.git.refs("refs/remotes/origin")
            refs |= {ref.replace("remotes/origin", "heads", 1) for ref in remote}
        return self.store.reservations.allot(self._usual_branch(), self.spec.owner, self.number, refs)

    def _usual_branch(self) -> str:
        return usual_branch(self.spec.identifier, self.number, max(self.spec.ensemble_size, self.number + 1))
