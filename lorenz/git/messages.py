"""What a checkout asks of the home repository, and the answers. The types are also the check on a worker's request.

The file that goes with a message holds its `parts` one after another, and then a pack of git objects.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

ObjectId = Annotated[str, Meta(pattern=r"\A([0-9a-f]{40}|[0-9a-f]{64})\Z")]
LargeFileId = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
Token = Annotated[str, Meta(pattern=r"\A[0-9a-f]{1,32}\Z")]
Count = Annotated[int, Meta(ge=0)]
SavedKind = Literal["commits", "uncommitted", "staged", "unfinished", "stash", "branch", "tag", "reflog", "inner"]


class FilePart(Struct, frozen=True):
    """One file among those that travel with a message."""

    kind: Literal["large", "hook", "copy"]
    name: bytes
    size: Count
    mode: int = 0o644


class Work(Struct, frozen=True):
    """What the next run goes on from."""

    head: ObjectId
    uncommitted: ObjectId | None = None  # A commit on top of `head`.

    @property
    def tip(self) -> str:
        return self.uncommitted or self.head


class Leftover(Struct, frozen=True):
    """Something else in a workspace that is worth keeping."""

    kind: SavedKind
    commit: ObjectId


class Position(Struct, frozen=True):
    """Which of a slot's workspaces sends the request, and how up to date it is. Each host may have one."""

    token: Token
    revision: Count = 0  # Of the slot's work, when this workspace was last brought up to it.


class Upload(Struct, frozen=True, kw_only=True):
    """What a workspace holds. Its commits are in the pack that travels with the request."""

    work: Work
    is_midway: bool = False  # A merge or the like is unfinished. `work` is what it started from.
    leftovers: tuple[Leftover, ...] = ()
    cut_at: tuple[ObjectId, ...] = ()  # Commits whose parents the pack may lack.
    parts: tuple[FilePart, ...] = ()


class FormerCheckout(Struct, frozen=True):
    """A workspace that was made before there was a home repository."""

    branch: str
    published: ObjectId | None


class Request(Struct, frozen=True, kw_only=True, tag=True):
    """What every request to the home repository has."""

    slot: Count


class Describe(Request, frozen=True, kw_only=True):
    """Read the source afresh, and say how to configure a workspace."""

    former: FormerCheckout | None = None
    wants_copies: bool = False


class Description(Struct, frozen=True, kw_only=True):
    """The answer to Describe: all that a workspace inherits from the source."""

    branch: str
    object_format: str
    objects: str  # The folder from which a workspace on the daemon's machine borrows.
    base: str
    base_name: str | None
    refs: dict[str, str]  # The source's branches and tags, as a workspace names them.
    settings: dict[str, str]
    excludes: bytes
    parts: tuple[FilePart, ...]
    remarks: tuple[str, ...]


class Compare(Request, frozen=True, kw_only=True):
    """Which of these does the home repository have?"""

    commits: tuple[ObjectId, ...]
    large_files: tuple[LargeFileId, ...] = ()
    leftovers: tuple[ObjectId, ...] = ()  # Of those commits.


class Comparison(Struct, frozen=True):
    """The answer to Compare."""

    commits: tuple[str, ...]
    in_source: tuple[str, ...]  # The leftovers that the source's own branches and tags have held.
    large_files: tuple[str, ...]


class Advance(Request, frozen=True, kw_only=True):
    """What should this workspace hold when the run starts?"""

    position: Position
    upload: Upload | None = None  # None: it is empty.
    rebuilds: ObjectId | None = None  # It has lost its repository, and wants this commit back. Nothing advances.
    borrows: bool = False  # It needs no pack.
    has: tuple[ObjectId, ...] = ()
    has_large_files: tuple[LargeFileId, ...] = ()
    wants: tuple[ObjectId, ...] = ()  # Of the source's branches and tags.
    wants_patches: bool = False


class Target(Struct, frozen=True, kw_only=True):
    """The answer to Advance: what the workspace should hold."""

    work: Work
    revision: int
    replaces: bool = False  # The workspace was out of date. What it held has been saved.
    foundation: str  # The base and the blockers' work, against which a change is shown.
    refs: dict[str, str] = {}  # To write there: commits that only the agent can merge, or that a reviewer compares.
    patches: tuple[str, ...] = ()  # Of what a throw-away checkout shows. They are not masked.
    shallow: tuple[str, ...] = ()
    parts: tuple[FilePart, ...] = ()
    remarks: tuple[str, ...] = ()


class Send(Request, frozen=True, kw_only=True):
    """Take these commits in, ahead of a hand-off that may name one. The answer is null."""

    upload: Upload


class Deliver(Request, frozen=True, kw_only=True):
    """Take this as the slot's work. The answer is a KeptWork, and at a run's end the patch comes with it."""

    occasion: Literal["hand-off", "run's end", "removal"]
    position: Position
    upload: Upload
    submitted: ObjectId | None = None
    is_on_branch: bool = True


class Release(Request, frozen=True, kw_only=True):
    """Save what the home repository alone holds, for every slot. The answer is a list of KeptWork."""


class Locate(Request, frozen=True, kw_only=True):
    """Where is the work of this slot, which has no workspace? The answer is a KeptWork."""


AnyRequest = Describe | Compare | Advance | Send | Deliver | Release | Locate
