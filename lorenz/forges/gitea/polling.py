"""Polls many pull requests with few requests.

The list of open pull requests shows a push, a comment, a review, a merge and a close, so those are read when they
happen. It shows nothing of CI. Each pull request that waits for CI costs one request, and the others take turns.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from lorenz.forges.gitea.reading import Reader, Reading
from lorenz.forges.gitea.records import Pull, parse
from lorenz.model.forge import PullRequest
from lorenz.remote.errors import RemoteError
from lorenz.remote.gitea import Api

STATUS_TURNS = 8  # In each poll, this many pull requests with finished checks are asked for a new status.
# In each poll, this many are read even if the list shows no change. It shows no resolved conversation or changed rule.
READ_TURNS = 1


@dataclass
class Known:
    reading: Reading
    read_at: float
    asked_at: float  # When its statuses were last asked for.


class Poller:
    def __init__(self, api: Api, reader: Reader, expect_checks: bool) -> None:
        self._api, self._reader, self._expect_checks = api, reader, expect_checks
        self._known: dict[int, Known] = {}  # The open ones.

    def read(self, number: int) -> PullRequest | None:
        """Reads a pull request, and remembers it so that a later poll returns nothing older."""
        reading = self._reader.read(number)
        self._known.pop(number, None)
        if reading and reading.details.state == "open":
            self._known[number] = Known(reading, time.monotonic(), time.monotonic())
        return reading.pull if reading else None

    def poll(self, numbers: Sequence[int]) -> list[PullRequest]:
        self._known = {number: self._known[number] for number in numbers if number in self._known}
        quiet = self._unchanged_in_list()
        for number in sorted(quiet, key=lambda number: quiet[number].read_at)[:READ_TURNS]:
            del quiet[number]
        for number in self._due_for_statuses(quiet):
            if self._reader.has_new_status(quiet[number].reading):
                del quiet[number]
            else:
                quiet[number].asked_at = time.monotonic()
        pulls = (quiet[number].reading.pull if number in quiet else self.read(number) for number in numbers)
        return [pull for pull in pulls if pull]

    def _unchanged_in_list(self) -> dict[int, Known]:
        if len(self._known) <= READ_TURNS:
            return {}  # They will be read anyway.
        unchanged = {}
        for author in sorted({known.reading.record.user.login for known in self._known.values()}):
            for record in self._open_by(author):
                known = self._known.get(record.number)
                if known and _summary(record) == _summary(known.reading.record):
                    known.reading = replace(known.reading, record=record)
                    unchanged[record.number] = known
        return unchanged

    def _open_by(self, author: str) -> list[Pull]:
        """The open pull requests of these authors only, since other people may have thousands."""
        try:
            return parse(self._api.get_all("pulls", state="open", poster=author, sort="oldest"), list[Pull])
        except RemoteError as error:
            if error.status != 400:
                raise
            return []  # The account was renamed or deleted.

    def _due_for_statuses(self, quiet: dict[int, Known]) -> list[int]:
        waiting = [number for number, known in quiet.items() if self._waits_for_ci(known.reading.details)]
        finished = sorted(quiet.keys() - waiting, key=lambda number: quiet[number].asked_at)
        return waiting + finished[:STATUS_TURNS]

    def _waits_for_ci(self, pull: PullRequest) -> bool:
        if not pull.checks:
            return self._expect_checks
        return any(check.state in ("expected", "pending") for check in pull.checks)


def _summary(record: Pull) -> tuple[object, ...]:
    """What shows a change in the list. `updated_at` alone is not enough, since it is in whole seconds."""
    return record.updated_at, record.head.sha, record.base.label, record.draft, record.comments, record.review_comments
