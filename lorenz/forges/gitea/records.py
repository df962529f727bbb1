"""The parts of Gitea's replies that Lorenz uses. A reply that lacks a field with no default is an error."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from lorenz.remote.strict import Parser

parse = Parser("Gitea")


class User(Struct):
    id: int
    login: str


class Permissions(Struct):
    push: bool


class Repository(Struct):
    default_branch: str
    archived: bool
    mirror: bool
    has_pull_requests: bool
    permissions: Permissions
    has_actions: bool = False


class Commit(Struct):
    id: str


class Branch(Struct):
    """A branch, with the part of its protection rules that every reader gets."""

    commit: Commit
    protected: bool
    user_can_merge: bool
    required_approvals: int
    enable_status_check: bool
    status_check_contexts: list[str] | None
    effective_branch_protection_name: str = ""  # Only an admin is told.


class Protection(Struct):
    block_on_outdated_branch: bool


class Side(Struct):
    """A pull request's head or base."""

    label: str  # The branch. `ref` has that only until the branch is deleted.
    sha: str  # The branch's tip, also if that has moved since the merge.
    repo_id: int


class Pull(Struct):
    number: int
    html_url: str
    user: User
    state: Literal["open", "closed"]
    merged: bool
    mergeable: bool  # False for a conflict, for a draft, and while Gitea looks for conflicts.
    head: Side
    base: Side
    merge_base: str
    updated_at: datetime
    comments: int
    review_comments: int = 0  # How many reviews it has.
    draft: bool = False
    merge_commit_sha: str | None = None

    def is_from(self, branch: str) -> bool:
        """Whether the pull request is from this branch of the repository itself, and not from a fork's of that name."""
        return self.head.label == branch and self.head.repo_id == self.base.repo_id


class Target(Struct):
    sha: str


class Ref(Struct):
    ref: str
    object: Target


class Status(Struct):
    id: int  # It counts up for each commit.
    context: str
    status: str
    description: str = ""
    target_url: str = ""


class Review(Struct):
    id: int
    user: User | None  # None: it asks a team for a review.
    state: str
    body: str
    commit_id: str
    dismissed: bool
    official: bool  # It counts for the base's rules.
    comments_count: int
    submitted_at: datetime
    html_url: str = ""


class Comment(Struct):
    id: int
    user: User | None
    body: str
    created_at: datetime
    # The rest are for a comment on a line.
    path: str = ""
    position: int = 0  # In the new file. It is 0 for a line that was removed.
    original_position: int = 0  # In the old file.
    resolver: User | None = None


class Run(Struct):
    id: int


class Job(Struct):
    id: int
    html_url: str
