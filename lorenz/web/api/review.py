"""Reviewing an issue's work: the files of one version, and then their lines."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from lorenz.git.repository import HomeRepository
from lorenz.hosts.workspace import WorkspaceError
from lorenz.ledger.traces.folders import ProjectTraces
from lorenz.model.json_values import Json
from lorenz.model.task import FINISHED
from lorenz.web.api.conversation import read_conversation
from lorenz.web.api.issues import ChangesRoute
from lorenz.web.api.lookup import IssueRoute
from lorenz.web.handler import Refusal
from lorenz.web.review import comparisons, versions
from lorenz.web.review.comparisons import ComparedFile
from lorenz.web.review.files import file_view, is_readable, lines_views
from lorenz.web.review.revisions import Revision, revisions_of

GIT_SECONDS = 20
KEPT_COMPARISONS, KEPT_SECONDS = 8, 600
MAX_FILES_AT_ONCE = 40

T = TypeVar("T")

_reading = asyncio.Semaphore(2)  # Each takes a thread, and a process for git or Pygments.
_kept: OrderedDict[str, tuple[Sequence[ComparedFile], asyncio.TimerHandle]] = OrderedDict()


class Review(ChangesRoute):
    async def get(self, name: str) -> None:
        issue_id = await self.issue_id(name)
        task, entries = await self.from_ledger(read_conversation, issue_id)
        revisions = revisions_of(task, entries) if task else []
        slot = asked if (asked := self.number("slot")) is not None else versions.usual_slot(task)
        version = self.query("version") or versions.usual_version(task, revisions, slot)
        earlier = ProjectTraces.of(self.boot).find(issue_id).earlier_patches(slot)
        patches = {f"{versions.EARLIER}{number}": path for number, path in enumerate(earlier, 1)}
        against = note = None
        if version == versions.WORKSPACE:
            files, note = await self._of_workspace(issue_id, slot)
        elif version in patches:
            files = await _in_thread(self._of_saved_patch, patches[version])
        else:
            shown = _revision(revisions, version, slot)
            against = _revision(revisions, self.query("against"), slot) if self.query("against") else None
            slot, version, files = shown.slot, shown.commit, await _in_thread(self._of_commits, shown, against)
        # A finished issue's last patch is that of its submission.
        has_workspace = version == versions.WORKSPACE or not (task and task.phase in FINISHED and revisions)
        self.reply(
            {
                "issue_id": issue_id,
                "slots": sorted(task.slots) if task else [],
                "slot": slot,
                "version": version,
                "against": against and {"slot": against.slot, "commit": against.commit},
                "versions": versions.versions_view(revisions, slot, len(earlier), has_workspace),
                "note": note,
                "comparison": _keep(files),
                "files": [file_view(file, self.redactor.exact) for file in files],
            }
        )

    async def _of_workspace(self, issue_id: str, slot: int) -> tuple[list[ComparedFile], str | None]:
        found: Json = next((each for each in (await self.changes(issue_id))["slots"] if each["slot"] == slot), {})
        files = await _in_thread(comparisons.from_patch, found.get("patch", ""))
        may_lack_files = found.get("truncated") and not any(file.change.is_left_out for file in files)
        notes = ["This diff was cut short, so it may lack files." if may_lack_files else None, found.get("note")]
        return files, " ".join(filter(None, notes)) or None

    def _of_saved_patch(self, path: Path) -> list[ComparedFile]:
        return comparisons.from_patch(path.read_bytes().decode(errors="replace"))

    def _of_commits(self, shown: Revision, against: Revision | None) -> list[ComparedFile]:
        git = HomeRepository(str(self.boot.paths.state)).git.within(GIT_SECONDS)
        return comparisons.between(git, against, shown) if against else comparisons.own_change(git, shown)


class ReviewLines(IssueRoute):
    async def get(self, name: str, comparison: str) -> None:
        if comparison not in _kept:
            raise Refusal(410, "comparison_expired", "That comparison is no longer kept. Ask for the review again.")
        files, digests = _kept[comparison][0], {*self.query("files").split(",")}
        _keep(files)
        wanted = [file for file in files if file.digest in digests and is_readable(file)]
        if len(digests) > MAX_FILES_AT_ONCE or not wanted:
            message = f"`files` must be the digests of 1 to {MAX_FILES_AT_ONCE} of its files, with commas between."
            raise Refusal(400, "invalid_query", message)
        await self.find(name)  # For the secrets to mask.
        self.reply({"files": await _in_thread(lines_views, wanted, self.query("whole") == "true", self.redactor.code)})


def _revision(revisions: Sequence[Revision], commit: str, slot: int) -> Revision:
    if found := versions.find_revision(revisions, commit, slot):
        return found
    raise Refusal(404, "version_not_found", f"No submission of this issue has the commit {commit[:12]}.")


async def _in_thread(work: Callable[..., T], *arguments: object) -> T:
    try:
        async with _reading:
            return await asyncio.to_thread(work, *arguments)
    except (WorkspaceError, OSError) as error:
        raise Refusal(503, "diff_unavailable", f"The change could not be read: {error}") from None


def _keep(files: Sequence[ComparedFile]) -> str:
    """Until it has gone unused for a while. So a file's lines are those of the list, even if the workspace moves on."""
    key = comparisons.digest_of(*(file.digest for file in files))
    if key in _kept or len(_kept) >= KEPT_COMPARISONS:
        _kept.pop(key if key in _kept else next(iter(_kept)))[1].cancel()
    _kept[key] = files, asyncio.get_running_loop().call_later(KEPT_SECONDS, _kept.pop, key)
    return key
