"""The home repository and the source, as one request sees them."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from lorenz.git.delivering import measured, report
from lorenz.git.repository import HomeRepository
from lorenz.git.slots import Slot
from lorenz.git.source import Base, Source
from lorenz.hosts.workspace import WorkspaceError
from lorenz.model.delivery import Assessment, Proposal
from lorenz.model.workspaces import KeptWork


class Repositories:
    """Reads the bases and the branches once, and serves them to all of a request's proposals."""

    def __init__(self, first: Proposal) -> None:
        self.home = HomeRepository(first.checkout.state_folder)
        self._source = Source.of(first.checkout)
        self._bases: dict[tuple[str, Base], Base] = {}
        self._tips: dict[str, dict[str, str]] = {}
        if self._source.is_url:
            self._source.read_ahead()

    @contextmanager
    def slot(self, proposal: Proposal) -> Iterator[Slot]:
        """The home repository is locked for one proposal at a time, so that runs go on beside a long batch."""
        with self.home.opened():
            slot = Slot(self.home, proposal.checkout, self._source, proposal.checkout.slot)
            if not (slot.is_known and self.home.exists()):
                raise WorkspaceError(
                    f"{self.home.path} has no record of this work. `lorenz rework {proposal.checkout.identifier} TEXT` "
                    "has its agent submit it again."
                )
            yield slot

    def base(self, slot: Slot) -> Base:
        """The slot's base as it is now. That is also put in the slot's record."""
        key = slot.source.name, slot.named_base()
        if key not in self._bases:
            self._bases[key] = slot.current_base()
        slot.record.base = self._bases[key].target
        return self._bases[key]

    def tips(self, slot: Slot) -> dict[str, str]:
        """The branches beside the slot's own, by ref."""
        if slot.store.name not in self._tips:
            self._tips[slot.store.name] = slot.store.git.refs("refs/heads")
        return self._tips[slot.store.name]

    def edited_work(self, slot: Slot, commit: str) -> KeptWork | None:
        """What is on the slot's branch, if a person has put that in the submitted commit's place."""
        record = slot.record
        branch, known = record.beside or record.branch, (None, commit, record.next_tip)
        if not record.commit or self.tips(slot).get(f"refs/heads/{branch}") in known:
            return None
        tip = slot.store.tip(branch)  # It may have been restacked since the list was read.
        return None if not tip or tip in known else measured(slot, replace(report(slot), branch=branch), tip)


def empty_assessment(proposal: Proposal) -> Assessment:
    return Assessment(issue_id=proposal.issue_id, slot=proposal.checkout.slot, commit=proposal.commit)


def current_commit(slot: Slot, proposal: Proposal) -> str:
    """The proposal's commit after any restack, of which the Coordinator may not know yet."""
    return proposal.commit if proposal.commit == slot.record.commit else slot.record.after_restacks(proposal.commit)
