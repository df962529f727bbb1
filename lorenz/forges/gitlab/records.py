"""The parts of GitLab's replies that Lorenz uses. A reply that lacks a field with no default is an error."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from lorenz.remote.strict import Parser

parse = Parser("GitLab")


class User(Struct):
    id: int
    username: str


class Project(Struct):
    id: int  # So that an empty reply does not read as a project with the defaults.
    default_branch: str | None = None  # An empty repository has none.
    archived: bool = False
    merge_requests_access_level: str = "enabled"
    builds_access_level: str = "enabled"
    merge_method: str = "merge"  # Or `rebase_merge`, or `ff`.
    squash_option: str = "default_off"  # Or `default_on`, `always` or `never`.
    merge_trains_enabled: bool | None = None  # Only paid tiers have them.


class Branch(Struct):
    protected: bool
    can_push: bool
    developers_can_merge: bool


class MergeRequest(Struct):
    iid: int
    web_url: str
    state: Literal["opened", "locked", "merged", "closed"]  # It is locked while GitLab merges it.
    target_branch: str
    source_project_id: int | None  # None: a fork that was deleted.
    target_project_id: int
    sha: str | None
    draft: bool
    detailed_merge_status: str
    squash: bool
    merge_when_pipeline_succeeds: bool  # Auto-merge is on, as it is for one on a merge train.
    merge_commit_sha: str | None = None
    squash_commit_sha: str | None = None

    @property
    def is_open(self) -> bool:
        return self.state in ("opened", "locked")


class Version(Struct):
    """A version of a merge request's diff. Each push makes one."""

    id: int
    head_commit_sha: str | None
    created_at: datetime


class Approval(Struct):
    user: User
    approved_at: datetime | None = None  # Older releases don't say.


class Approvals(Struct):
    """Its field `approved` is no use: it is true whenever no approval is required."""

    approved_by: list[Approval]


class Reviewer(Struct):
    user: User
    state: str


class Position(Struct):
    head_sha: str | None = None
    new_path: str | None = None
    old_path: str | None = None
    new_line: int | None = None
    old_line: int | None = None


class Note(Struct):
    id: int
    body: str
    author: User
    created_at: datetime
    system: bool  # GitLab wrote it, to record what its author did.
    internal: bool = False  # Only the project's members see it.
    resolved: bool | None = None
    position: Position | None = None


class Discussion(Struct):
    id: str
    individual_note: bool
    notes: list[Note]


class Pipeline(Struct):
    id: int
    project_id: int
    sha: str
    ref: str
    status: str
    web_url: str
    source: str | None = None


class Job(Struct):
    """Also a bridge, which is a job that starts another pipeline."""

    id: int
    name: str
    status: str
    allow_failure: bool
    web_url: str | None = None
    failure_reason: str | None = None
    downstream_pipeline: Pipeline | None = None


class Status(Struct):
    """What CI outside GitLab reported."""

    id: int
    name: str
    status: str
    allow_failure: bool = False
    description: str | None = None
    target_url: str | None = None


class Commit(Struct):
    parent_ids: list[str]


class Car(Struct):
    """A merge request's entry on a merge train."""

    id: int
