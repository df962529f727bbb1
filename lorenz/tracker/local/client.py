"""The `local` tracker: a folder of Markdown cards."""

import logging
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from lorenz.model.time import now_ms
from lorenz.sdk import (
    Attachment,
    Comment,
    Finding,
    Listing,
    NewComments,
    NewIssue,
    TrackerClient,
    TrackerError,
    TrackerProvider,
    TrackerSettings,
)
from lorenz.tracker.issues import is_inherited, spelt, without_guessed_ends
from lorenz.tracker.local import attachments, checks, comments, watching
from lorenz.tracker.local.board import Board
from lorenz.tracker.local.options import DEFAULTS, board_options
from lorenz.tracker.local.shortlist import Shortlist
from lorenz.workflow import provider_keys
from lorenz.workflow.provider_keys import BuiltIn

log = logging.getLogger(__name__)


class LocalClient(TrackerClient):
    def __init__(self, settings: TrackerSettings) -> None:
        super().__init__(settings)
        self.board = Board.of(settings.options, settings)
        self._shortlist = Shortlist(self.board)
        self._is_watched = False  # Only a daemon watches. `doctor` and a dry run don't, and must write nothing.
        self._has_warned = False

    def by_states(self, states: Sequence[str]) -> Listing:
        listing = self._shortlist.listing(states)
        if self._is_watched:
            self._reserve_numbers()
        return replace(without_guessed_ends(listing, self.settings), skipped=self.board.skipped())

    def by_ids(self, ids: Sequence[str]) -> Listing:
        return without_guessed_ends(self.board.by_ids(ids), self.settings)

    def watch(self, changed: Callable[..., None], stop: threading.Event) -> None:
        def on_change(ids: set[str] | None) -> None:
            self._shortlist.mark_changed(ids)
            if ids is not None or not os.path.isdir(self.board.path):  # Else a watch opens next, or the feed fails.
                changed(*ids or ())

        self._is_watched = True
        self._reserve_numbers()
        watching.watch(self.board, on_change, stop)

    def new_comments(self, issue_id: str, cursor: str) -> NewComments:
        return comments.since(self.board.read(issue_id)[1], cursor, now_ms())

    def all_comments(self, issue_id: str) -> Sequence[Comment]:
        return comments.listed(self.board.read(issue_id)[1])

    def attachments(self, issue_id: str) -> Sequence[Attachment]:
        return attachments.listed(self.board, issue_id)

    def comment(self, issue_id: str, markdown: str) -> bool:
        self.board.comment(issue_id, markdown, author="lorenz")
        return True

    def move(self, issue_id: str, state: str) -> None:
        self.board.update_status(issue_id, spelt(state, self.settings))
        self._reserve_numbers()

    def create_issue(self, new: NewIssue, made: Callable[[str, str], None]) -> None:
        parent = new.parent
        issue = self.board.create(
            new.title,
            f"Part of {parent.identifier}.\n\n{new.body}",
            self.settings.active_states[0],
            labels=list(filter(is_inherited, parent.labels)),
            priority=parent.priority,
            blocked_by=new.blockers,
        )
        made(issue.id, issue.identifier)

    def check(self) -> Sequence[Finding]:
        """`lorenz doctor` has more to say of a board, also without `--live`."""
        return [next(checks.findings(self.board, self.settings))]

    def _reserve_numbers(self) -> None:
        """Reserves the numbers of cards that were written by hand. A board that Lorenz may only read still works."""
        try:
            self.board.reserve_highest()
        except TrackerError as error:
            if not self._has_warned:
                log.warning("a new card may get the number of a deleted one: %s", error)
            self._has_warned = True


class LocalProvider(TrackerProvider, BuiltIn):
    schema = provider_keys.LOCAL
    packs = ("local",)

    def configure(self, settings: TrackerSettings, environ: Mapping[str, str]) -> dict[str, Any]:
        return board_options(settings.options, DEFAULTS, environ, "tracker")

    def connect(self, settings: TrackerSettings) -> TrackerClient:
        return LocalClient(settings)
