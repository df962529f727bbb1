"""What GitHub, GitLab and Gitea each implement. `RepositoryClient` builds a tracker on it.

`raw` is an issue or a comment as the service sent it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

from lorenz.model.forge import Standing
from lorenz.model.json_values import Json
from lorenz.remote.http import HttpClient
from lorenz.sdk import Attachment, Blocker, Finding
from lorenz.tracker.repository.raw import Rules
from lorenz.tracker.repository.records import NewRecord, Record, User
from lorenz.tracker.repository.service import Service
from lorenz.tracker.repository.states import Change

BlockerReader = Callable[[Record], tuple[Blocker, ...]]
Made = Callable[[str, str], None]  # Takes a new issue's id and identifier.


class ServiceInterface(ABC):
    service: Service
    rules: Rules
    api: HttpClient
    page_size: int
    max_label_length: int
    number_field = "number"
    non_issue = "a pull request"  # What else may have an issue's number.
    keeps_reason = False  # The service remembers why an issue was closed.
    finds_comment_by_id = True
    update_lag = timedelta()  # How far an issue's `updated_at` may be behind its last comment.

    @abstractmethod
    def fields_of(self, raw: Json) -> Json:
        """The fields of a `Record`, from the service's own."""

    @abstractmethod
    def list_labelled(self, only_open: bool) -> list[Any]:
        """The labelled issues, oldest first.

        It may hold more: the label and the kind of each are checked afterwards.
        """

    @abstractmethod
    def first_page(self, labelled: bool) -> Any:
        """The first page of the issues, open or not. It raises if the repository or its issues can't be read."""

    @abstractmethod
    def issue_or_none(self, number: int) -> Any:
        """None: the service says that it has no such number."""

    @abstractmethod
    def blocker_reader(self, found: Sequence[Any]) -> BlockerReader:
        """A function that gives the blockers of the issues of one listing. It may ask about all of them at once."""

    @abstractmethod
    def apply(self, record: Record, change: Change) -> None:
        """Makes the change. Add and remove labels by name: replacing the set would undo what someone adds meanwhile."""

    @abstractmethod
    def create(self, new: NewRecord, made: Made) -> Any: ...

    @abstractmethod
    def link_parent(self, part: Record, parent: Record) -> None: ...

    @abstractmethod
    def link_blocker(self, part: Record, blocker: Record) -> None: ...

    @abstractmethod
    def list_comments(self, number: int) -> list[Any]:
        """Oldest first."""

    @abstractmethod
    def send_comment(self, number: int | None, text: str, comment_id: int | None) -> Any:
        """Add a comment, or replace the text of one."""

    @abstractmethod
    def standing(self, user: User) -> Standing:
        """Whether the user may write to the repository, or is a bot. It raises if the service won't say."""

    @abstractmethod
    def check_writers(self) -> Finding | str:
        """Whether the token may learn who can write to the repository."""

    @abstractmethod
    def files_in(self, raw: Json) -> list[Attachment]:
        """The files of an issue or a comment. It makes no request."""

    def prepare_files(self, files: list[Attachment], number: int, raw: Json) -> list[Attachment]:
        """Override it if those that are wanted need a request before they can be named and read."""
        return files
