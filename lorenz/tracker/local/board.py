"""A board of cards. Every read looks at the disk, and parses only the files that have changed."""

import os
import time
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from lorenz.model.issue import state_key
from lorenz.model.time import now_ms
from lorenz.sdk import Blocker, Issue, Listing, TrackerError, TrackerSettings
from lorenz.tracker.issues import workflow_states
from lorenz.tracker.local import card, files, formats, ids, issued
from lorenz.tracker.local.card import Card, CardError, Fields
from lorenz.tracker.local.formats.base import NewCard, ToolFormat
from lorenz.tracker.local.index import ContentFinder, Index, NameFinder, markdown_in
from lorenz.tracker.local.issue import issue_of
from lorenz.tracker.local.statuses import Statuses

DEFAULT_PREFIX = "BOARD-"
ATTEMPTS = 64
SECOND_LOOK_SECONDS = 0.1
MAX_SKIPPED = 100  # The most skipped files that are named one by one.


class Entry(NamedTuple):
    """What is kept of a good card."""

    issue: Issue  # Without the blockers that are cards, whose states belong to other files.
    blocked_by: Sequence[str]


class Board:
    """Safe from several threads and processes. Failures are TrackerErrors, worded for the user."""

    def __init__(
        self,
        path: str | Path,
        id_prefix: str = DEFAULT_PREFIX,
        format: str = formats.OWN,
        tracker: TrackerSettings | None = None,
    ) -> None:
        self.format = formats.named(format, os.fspath(path), id_prefix)
        self.path, self.id_prefix = self.format.path, id_prefix
        self.tool = self.format if isinstance(self.format, ToolFormat) else None
        self.finder = ContentFinder(self.tool) if self.tool else NameFinder(self.path, id_prefix)
        self.statuses = Statuses(self.format.statuses, workflow_states(tracker) if tracker else ())
        self._claimant = (tracker and tracker.assignee) or "lorenz"
        self._cache: dict[str, tuple[files.Version, Entry | str]] = {}  # By path.
        self._reserved: tuple[Index | None, int] = None, 0  # The highest number in that index.

    @classmethod
    def of(cls, options: Mapping[str, Any], tracker: TrackerSettings | None = None) -> "Board":
        """`options` are a configured tracker's or tool pack's."""
        return cls(options["path"], options["id_prefix"], options.get("format", formats.OWN), tracker)

    def canonical(self, name: str) -> str | None:
        """The id that `name` spells, in any letter case and with any zero padding."""
        return self._canonical(name, self.finder.recent())

    def valid_id(self, name: str) -> str:
        if not (issue_id := self.canonical(name)):
            expected = f"one such as {self.format.id_for(1, ())}" if self.tool else f"{self.id_prefix}<n>"
            raise TrackerError(f'invalid board issue id: "{name}" (expected {expected})')
        return issue_id

    def blocker_id(self, name: str) -> str:
        return self._blocker_id(name, self.finder.recent())

    def path_of(self, name: str) -> str:
        return self._locate(name)[1]

    def listing(self, states: Sequence[str] | None = None, among: Container[str] | None = None) -> Listing:
        index = self.finder.current() if among is None else self.finder.recent()
        if len(self._cache) > len(index.cards):
            present = {path for paths in index.cards.values() for path in paths}
            self._cache = {path: kept for path, kept in self._cache.copy().items() if path in present}
        chosen = index.cards if among is None else filter(among.__contains__, index.cards)
        return self._listing(chosen, index, None if states is None else set(map(state_key, states)))

    def by_ids(self, names: Sequence[str]) -> Listing:
        def look_up(index: Index) -> tuple[Listing, bool]:
            wanted = dict.fromkeys(filter(None, (self._canonical(name, index) for name in names)))
            listing = self._listing(wanted, index)
            return listing, len(listing.issues) + len(listing.unreadable) == len(wanted)

        listing, is_whole = look_up(self.finder.recent())
        if not is_whole:
            # Some editors, and git, remove a file before they write it anew. "Gone" would stop its run.
            time.sleep(SECOND_LOOK_SECONDS)
            listing, _ = look_up(self.finder.current())
        return listing

    def skipped(self) -> dict[str, str]:
        """By path, what to tell the user of each Markdown file, or folder of them, that is not read."""
        index = self.finder.last()
        warnings = {path: f"{path} is skipped: {why}" for path, why in islice(index.skipped.items(), MAX_SKIPPED)}
        if (more := len(index.skipped) - MAX_SKIPPED) > 0:
            warnings[self.path] = f"{more} more Markdown files in {self.path} are skipped. Check the tracker's `path`."
        for folder in index.unread_folders[:MAX_SKIPPED]:
            if example := next(markdown_in(folder), None):
                warnings[folder] = (
                    f"{example} is skipped, as is all else in {folder}: this board's subfolders are not read. "
                    "If they are cards, move them up, or set the tracker's `path` to their folder."
                )
        if self.tool and self.tool.config.fault:
            warnings[self.tool.config.path] = self.tool.config.fault
        return {_printable(path): _printable(warning) for path, warning in warnings.items()}

    def read(self, name: str) -> tuple[Issue, Card]:
        issue_id, path = self._locate(name)
        with self._naming(issue_id, path):
            file = files.read(path)
            parsed = self.format.parse(file.text)
        return self._completed(self._entry(issue_id, path, file, parsed), self.finder.current()), parsed

    def create(
        self,
        title: str,
        body: str = "",
        status: str = "Todo",
        labels: Sequence[str] = (),
        priority: int | None = None,
        blocked_by: Sequence[str] = (),
    ) -> Issue:
        blockers = tuple(self.valid_id(self.blocker_id(name)) for name in blocked_by)
        try:
            fields = Fields(self._status_for(status), tuple(labels), priority, blockers)
            card.check_new(fields, title, body or "")
            os.makedirs(self.format.cards_folder, exist_ok=True)
            with files.locked(self.path):
                issue_id = self._publish(NewCard(fields, title, body or "", now_ms()))
        except (CardError, OSError, UnicodeError) as error:
            raise TrackerError(f'failed to create a card in "{self.path}": {error}') from None
        return self.read(issue_id)[0]

    def update_status(self, name: str, state: str) -> None:
        try:
            status = self._status_for(state)
        except CardError as error:
            raise TrackerError(str(error)) from None
        self._edit(name, lambda text: self.format.with_status(text, status, now_ms()))

    def state_after(self, state: str) -> str:
        """What a card's state will be once it has been moved to `state`."""
        try:
            return self.statuses.state_of(self._status_for(state)) if self.tool else state
        except CardError as error:
            raise TrackerError(str(error)) from None

    def comment(self, name: str, body: str, author: str = "agent") -> None:
        self._edit(name, lambda text: self.format.with_comment(text, now_ms(), author, body))

    def reserve(self, names: Iterable[str]) -> None:
        """No new card will get the number of one of these ids, or a lower one."""
        prefix = self.format.prefix(self.finder.recent().cards)
        self._record(prefix, ids.highest(names, prefix))

    def reserve_highest(self) -> None:
        """Reserves the numbers of the cards that are there now."""
        index, (counted, number) = self.finder.last(), self._reserved
        prefix = self.format.prefix(index.cards)
        if index is not counted:
            self._reserved = _, number = index, ids.highest(index.cards, prefix)
        self._record(prefix, number)

    def _record(self, prefix: str, number: int) -> None:
        try:
            if number > issued.highest(self.path, prefix):
                with files.locked(self.path):
                    issued.record(self.path, prefix, number)
        except OSError as error:
            raise TrackerError(f'failed to record the highest card number in "{self.path}": {error}') from None

    def _status_for(self, state: str) -> str:
        state = card.one_line("status", state)
        if not self.tool:
            return state
        columns = self.tool.at(self.path).statuses  # The user may just have added one.
        status = Statuses(columns).status_for(state)
        if self.tool.has_fixed_statuses and status not in columns:
            raise CardError(f'this {self.tool.title} board has no status "{state}". Use one of: {", ".join(columns)}.')
        return status

    def _publish(self, new: NewCard) -> str:
        index = self.finder.current()
        taken = [*index.cards, *(self.tool.retired_ids() if self.tool else ())]
        prefix = self.format.prefix(taken)
        number = max(ids.highest(taken, prefix), issued.highest(self.path, prefix))
        for _ in range(ATTEMPTS):
            number = self.format.reserve(number + 1)
            issue_id = self.format.id_for(number, taken)
            name, text = self.format.render(issue_id, new)
            issued.record(self.path, prefix, number)  # First, so that a crash can only skip a number.
            if issue_id not in index.cards and files.publish(f"{self.format.cards_folder}/{name}", text):
                return issue_id
        raise TrackerError(f"failed to allocate a board id after {ATTEMPTS} attempts")

    def _edit(self, name: str, change: Callable[[str], str]) -> None:
        issue_id, path = self._locate(name)
        with self._naming(issue_id, path), files.locked(self.path):
            for _ in range(ATTEMPTS):
                old = files.read(path)
                text = change(old.text)
                if text == old.text or files.replace(path, old, text):
                    return
        raise TrackerError(f"{path}: another program keeps saving this card; try again")

    def _locate(self, name: str) -> tuple[str, str]:
        """The id and its file. The path comes from the folder's listing, never from `name`."""
        index = self.finder.current()
        issue_id = self._canonical(name, index) or self.valid_id(name)
        paths = index.cards.get(issue_id)
        if not paths:
            raise TrackerError(f"board issue {issue_id} not found")
        if len(paths) > 1:
            raise TrackerError(self._duplicate_fault(issue_id, paths))
        return issue_id, paths[0]

    def _canonical(self, name: str, index: Index) -> str | None:
        if not self.tool:
            issue_id = ids.spelt(name, self.id_prefix)
            return issue_id and (index.find(issue_id) or issue_id)
        if not (issue_id := self.tool.id_of(name.strip().removeprefix("#"))):
            return None
        return index.find(issue_id) or index.find(self.tool.prefix(index.cards) + issue_id) or issue_id

    def _blocker_id(self, name: str, index: Index) -> str:
        """A blocker may be named by its number alone."""
        return self._canonical(name, index) or self._canonical(self.id_prefix + name, index) or name

    def _listing(self, wanted: Iterable[str], index: Index, states: set[str] | None = None) -> Listing:
        issues, unreadable = [], {}
        for issue_id in wanted:
            entry = self._entry_or_fault(issue_id, index)
            if isinstance(entry, str):
                unreadable[issue_id] = _printable(entry)
            elif entry and (states is None or state_key(entry.issue.state) in states):
                issues.append(self._completed(entry, index))
        return Listing(tuple(issues), unreadable)

    def _entry_or_fault(self, issue_id: str, index: Index) -> Entry | str | None:
        """The card, or what is wrong with it, or None if there is none."""
        if not (paths := index.cards.get(issue_id)):
            return None
        if len(paths) > 1:
            return self._duplicate_fault(issue_id, paths)
        path = paths[0]
        try:
            cached = self._cache.get(path)
            if cached and cached[0] == files.version(os.stat(path)):
                return cached[1]
            began = time.time_ns()
            file = files.read(path)
        except FileNotFoundError:
            return f"{path}: this link leads to no file. Mend or remove it." if os.path.islink(path) else None
        except (CardError, OSError) as error:
            return _fault(issue_id, path, error)
        entry: Entry | str
        try:
            entry = self._entry(issue_id, path, file, self.format.parse(file.text))
        except CardError as error:
            entry = _fault(issue_id, path, error)
        if files.has_settled(file.status.st_ctime_ns, began):
            self._cache[path] = files.version(file.status), entry
        return entry

    def _entry(self, issue_id: str, path: str, file: files.CardFile, parsed: Card) -> Entry:
        issue = issue_of(issue_id, _printable(path), file, parsed, self.statuses, self._claimant)
        return Entry(issue, parsed.fields.blocked_by)

    def _completed(self, entry: Entry, index: Index) -> Issue:
        """The issue, completed with what depends on other files and on the folder that it is in."""
        issue = entry.issue
        if issue.id in index.archived and issue.state_type not in ("completed", "canceled"):
            issue = msgspec.structs.replace(issue, archived=True, assigned_to_worker=False)
        if not entry.blocked_by:
            return issue
        blockers = list(issue.blockers)
        for issue_id in dict.fromkeys(self._blocker_id(name, index) for name in entry.blocked_by):
            other = self._entry_or_fault(issue_id, index)
            state = (other.issue.state, other.issue.state_type) if isinstance(other, Entry) else (None, None)
            blockers.append(Blocker(issue_id, issue_id, *state))
        return msgspec.structs.replace(issue, blockers=tuple(blockers))

    def _duplicate_fault(self, issue_id: str, paths: Sequence[str]) -> str:
        names = " and ".join(os.path.relpath(path, self.path) for path in paths)
        fix = "Give one another `id`, or remove it." if self.tool else "Rename or remove one."
        return f"{self.path}: {names} are both board issue {issue_id}. {fix}"

    @contextmanager
    def _naming(self, issue_id: str, path: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise TrackerError(f"board issue {issue_id} not found") from None
        except (CardError, OSError) as error:
            raise TrackerError(_fault(issue_id, path, error)) from None


def _fault(issue_id: str, path: str, error: CardError | OSError) -> str:
    if isinstance(error, CardError):
        return f"{path}:{error.line}: board issue {issue_id} {error}"
    fix = " Check the permissions of the file and its folder." if isinstance(error, PermissionError) else ""
    return f"{path}: board issue {issue_id}: {error.strerror or error}.{fix}"


def _printable(text: str) -> str:
    """A file's name need not be UTF-8, but a message must be."""
    return text.encode(errors="replace").decode()
