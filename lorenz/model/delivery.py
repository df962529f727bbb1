"""What the Coordinator asks of the Delivery service. Each request is safe to repeat."""

from msgspec import Struct

from actors.wire import Message
from lorenz.model.settings import MergeMethod
from lorenz.model.workspaces import CheckoutSpec, KeptWork


class Proposal(Struct, frozen=True, kw_only=True):
    """A submission, with all that git needs to know about it."""

    checkout: CheckoutSpec
    commit: str
    message: str = ""  # For the commit that lands it.
    needs: tuple[str, ...] = ()  # The ids of its blockers that are earlier in the same request.
    has_passed: bool = False  # `hooks.verify` has passed on exactly its files.
    wants_restack: bool = False  # `checkout.stack` is not what it holds.
    protected: tuple[str, ...] = ()  # Paths on the daemon's machine that its landing must not change.
    is_chosen: bool = True  # False for an ensemble's other slots.
    landed_as: str | None = None  # Once it is in a merge: `Assessment.merged`.

    @property
    def issue_id(self) -> str:
        return self.checkout.owner.issue_id


class Assessment(Struct, frozen=True, kw_only=True):
    """What became of a proposal, or would. One that says nothing must wait for a later batch."""

    issue_id: str
    slot: int
    commit: str  # As proposed.
    merged: str | None = None  # The batch's last commit, once this one is in it.
    conflicts: tuple[str, ...] | None = None  # The files in which it conflicts with the base.
    clashes: tuple[str, ...] = ()  # Those in which it conflicts with earlier proposals.
    branch: str = ""  # The base.
    protected: str | None = None  # A protected path that it would change.
    leak: str | None = None  # Where it holds a secret, which its landing would push.
    obstacle: str | None = None  # Something that its agent cannot mend: the cause and the fix.
    restacked: KeptWork | None = None  # Its branch now has this in its place.
    stacked_on: tuple[str, ...] | None = None  # Set if a restack was tried, whatever came of that.
    restack_conflicts: tuple[str, ...] = ()
    edited: KeptWork | None = None  # A person has changed its branch to this.


class Survey(Message, frozen=True):
    """-> Surveyed. Restack those that need it, and find out which would merge cleanly."""

    id: str
    proposals: tuple[Proposal, ...]


class Surveyed(Message, frozen=True):
    """The answer to a Survey, with an assessment of each proposal."""

    id: str
    assessments: tuple[Assessment, ...]


class Merge(Struct, frozen=True, kw_only=True):
    """Proposals on top of the base, in the home repository."""

    branch: str
    base: str
    tip: str
    tree: str


class MergeBatch(Message, frozen=True):
    """-> BatchMerged. It changes nothing that a person sees."""

    id: str
    proposals: tuple[Proposal, ...]
    method: MergeMethod
    unless_base: str | None = None  # If the base is still at this commit, do nothing.
    secrets: tuple[str, ...] = ()


class BatchMerged(Message, frozen=True):
    """The answer to a MergeBatch."""

    id: str
    assessments: tuple[Assessment, ...] = ()
    merge: Merge | None = None  # None: no proposal was merged.
    has_passed: bool = False  # Its tree equals that of a proposal which has passed its check.


class Publish(Message, frozen=True):
    """-> Published. Move the base forward to the merge, and put the proposals' branches away."""

    id: str
    merge: Merge
    proposals: tuple[Proposal, ...]


class Published(Message, frozen=True):
    """The answer to a Publish. If it has neither landed nor met an obstacle, the base has moved since the merge."""

    id: str
    has_landed: bool = False
    obstacle: str | None = None
    is_unknown: bool = False  # The repository is out of reach, and may have taken it. Only asking again can tell.
