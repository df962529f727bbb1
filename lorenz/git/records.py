"""What the home repository remembers about each slot."""

import hashlib
import os
from pathlib import Path

import msgspec

from lorenz.git.errors import NeedsPerson
from lorenz.git.messages import Position, Work
from lorenz.model.workspaces import Owner

MAX_SUPERSEDED = 50


class StackedWork(msgspec.Struct, frozen=True):
    """A slot's work, and the fields of its record that say what that stands on."""

    work: Work
    blockers: dict[str, list[str]]
    stack: dict[str, str]
    foundations: list[str]
    unlanded: str | None


class SlotRecord(msgspec.Struct, kw_only=True):
    """A slot's base, its latest work, and what Lorenz has put on its branch."""

    owner: Owner
    slot: int
    source: str  # Without credentials.
    branch: str

    base: str  # The base's commit, as last read before a run.
    base_name: str | None = None
    start: str  # The base's commit when the work began.
    blockers: dict[str, list[str]] = {}  # By issue id: the commits of a finished blocker that were merged in.

    work: Work | None = None
    revision: int = 0  # Counts the changes to `work`.
    holder: str | None = None  # The token of the workspace that `work` came from, if it did not arise here.
    held: dict[str, Work] = {}  # What each workspace last sent or was sent.
    run_number: int = 0
    unfinished: str | None = None  # The saved ref of a merge or the like, which `work` was in the middle of.
    released: Work | None = None  # The work as it was saved when its workspaces were removed.

    has_handed_off: bool = False
    commit: str | None = None  # What Lorenz last put up for review.
    foundation: str | None = None  # That commit's.
    expected: dict[str, str] = {}  # The commit that is being checked for a hand-off -> its foundation.
    beside: str | None = None  # The branch that has it, if the slot's own could not be moved.
    tip: str | None = None  # The branch as Lorenz last left it, or last showed it to the agent.
    next_tip: str | None = None  # Noted before the branch is moved, in case of a crash.
    by_people: list[str] = []  # Commits that a person put on the branch. No hand-off drops them.
    stack: dict[str, str] = {}  # By issue id: the commits of open blockers that the work was last put on.
    foundations: list[str] = []  # The commits that Lorenz made of those and the base.
    unlanded: str | None = None  # The one of them that has code which may never land.
    restack_offer: str | None = None  # What the agent must merge, after a restack that conflicted.
    restacks: dict[str, str] = {}  # A submitted commit -> what took its place on the branch.
    before_restack: StackedWork | None = None  # As its workspace still has it, after a restack between runs.
    superseded: list[str] = []  # Commits whose change lives on in another, so they need no saving.
    landed: str | None = None  # The base's commit that took the work in.

    def supersede(self, commit: str) -> None:
        self.superseded = list(dict.fromkeys([commit, *self.superseded]))[:MAX_SUPERSEDED]

    def stacked_work(self, work: Work) -> StackedWork:
        return StackedWork(work, self.blockers, self.stack, self.foundations, self.unlanded)

    def after_restacks(self, commit: str) -> str:
        for _ in self.restacks:
            commit = self.restacks.get(commit, commit)
        return commit

    def is_current(self, position: Position) -> bool:
        return self.revision in (0, position.revision) or self.holder == position.token

    def change_work(self, work: Work, holder: str | None) -> None:
        if work != self.work:
            self.work, self.holder, self.revision = work, holder, self.revision + 1


class Records:
    """The SlotRecords, each a JSON file in the home repository."""

    def __init__(self, home: Path) -> None:
        self._folder = home / "lorenz" / "slots"

    def of_issue(self, issue_id: str, generation: int | None = None) -> list[SlotRecord]:
        """By slot. With no generation, those of the latest."""
        found = [self._read(path) for path in self._folder.glob(f"{digest(issue_id, 32)}-*.json")]
        if generation is None:
            generation = max((record.owner.generation for record in found), default=0)
        return sorted((each for each in found if each.owner.generation == generation), key=lambda each: each.slot)

    def find(self, owner: Owner, slot: int) -> SlotRecord | None:
        path = self._path(owner, slot)
        return self._read(path) if path.exists() else None

    def save(self, record: SlotRecord) -> None:
        write_durably(self._path(record.owner, record.slot), msgspec.json.encode(record))

    def _path(self, owner: Owner, slot: int) -> Path:
        return self._folder / f"{digest(owner.issue_id, 32)}-{owner.generation}-{slot}.json"

    def _read(self, path: Path) -> SlotRecord:
        try:
            return msgspec.json.decode(path.read_bytes(), type=SlotRecord)
        except msgspec.DecodeError as error:
            raise NeedsPerson(f"{path} is damaged ({error}). Delete it, and retry the issue.") from None


def write_durably(path: Path, content: bytes) -> None:
    """Write the file to disk, all or nothing. The caller holds a lock."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f"{path.name}.new")
    with unfinished.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    unfinished.replace(path)


def digest(text: str, length: int = 8) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:length]
