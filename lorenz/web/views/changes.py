"""An issue's changes, slot by slot."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from lorenz.git.delivering import read_patch
from lorenz.git.repository import HomeRepository
from lorenz.hosts.changes import is_checkout, read_changes, root_of
from lorenz.hosts.open import open_host
from lorenz.hosts.workspace import WorkspaceError
from lorenz.ledger.history import Filter, open_history
from lorenz.model.json_values import Json
from lorenz.model.patch import CUT
from lorenz.model.runs import THIS_MACHINE, RunRecord, Worker
from lorenz.model.settings import WorkerSettings
from lorenz.model.task import Slot
from lorenz.model.traces import SavedPatch, TraceFolder, read_saved_patch
from lorenz.model.worker_agents import ChangesRead, ReadChanges

RUNS_SEARCHED = 200
QUICK_SSH = WorkerSettings(ssh_timeout_ms=10_000)  # Someone waits for the answer, and a saved patch may do.
EARLIER = "Work on this issue has begun anew, and has no change to show. This is its earlier change."

AskAgent = Callable[[ReadChanges], ChangesRead]


def changes_view(
    ledger: Path,
    state_folder: Path,
    traces: TraceFolder,
    issue_id: str,
    running: Sequence[RunRecord],
    redact: Callable[[str], str],
    workers: Sequence[Worker] = (),
    ask_agent: AskAgent | None = None,
) -> Json:
    """`redact` is `Redactor.code`. Blocks, and raises LedgerError."""
    with open_history(ledger, running, Filter(issue=issue_id)) as history:
        runs, task = history.newest(RUNS_SEARCHED), history.task(issue_id)
    latest = {run.slot_index: run for run in reversed(runs) if run.progress.workspace_path and run.role == "author"}
    slots = {slot: _slot(latest[slot], traces, redact, workers, ask_agent) for slot in sorted(latest)}
    for index, slot in task.slots.items() if task else ():
        if index in slots and latest[index].ending:
            slots[index] |= _replaced_submission(HomeRepository(str(state_folder)), slot, redact)
    return {"slots": list(slots.values())}


def _replaced_submission(home: HomeRepository, slot: Slot, redact: Callable[[str], str]) -> Json:
    """The patch of what would land, where a restack or a person has changed that since the run saved its own."""
    submission, work = slot.submission, slot.work
    if submission is None or work is None or slot.sent_back:
        return {}
    was_replaced = submission.is_edited or submission.restacked_from
    is_on_the_branch = work.commit == submission.commit
    if not (was_replaced and is_on_the_branch and work.commit and work.foundation):
        return {}
    how = "A person has changed the branch" if submission.is_edited else "It has been restacked"
    try:
        patch = redact(read_patch(home, work.foundation, work.commit))
    except (WorkspaceError, OSError) as error:
        note = redact(f"{how}, and commit {work.commit[:8]} could not be read ({error}).")
        return _shown(SavedPatch("")) | {"note": note}
    note = f"{how} since it was submitted. This is commit {work.commit[:8]}."
    return _shown(SavedPatch(patch, work.commit)) | {"note": note}


def _slot(
    run: RunRecord,
    traces: TraceFolder,
    redact: Callable[[str], str],
    workers: Sequence[Worker],
    ask_agent: AskAgent | None,
) -> Json:
    slot, saved = run.slot_index, traces.patch(run.slot_index)
    notes = [_text(traces.note(slot)).strip()]
    try:
        live = _live_patch(run, saved.exists(), workers, ask_agent)
    except (OSError, ValueError) as error:
        live = None
        notes.append(f"The workspace could not be read ({error}).")
    if live is None and not run.ending:
        notes.append("The live run's changes are saved when it ends.")
    elif live is None and not saved.exists():
        notes.append("Its changes were not recorded.")
    patch = read_saved_patch(saved) if live is None else SavedPatch(redact(live))
    # A worker agent tells of a fresh start only when its run ends. Until then the earlier patch is in its old place.
    not_yet_kept = [saved] if _is_live_on_agent(run, workers) else []
    earlier = None if patch.text else _latest_change([*traces.earlier_patches(slot), *not_yet_kept])
    if earlier:
        notes.append(EARLIER)
    return {
        "slot": slot,
        "live": live is not None and not earlier,
        **_shown(earlier or patch, is_earlier=earlier is not None),
        "note": redact(" ".join(filter(None, notes))) or None,
    }


def _shown(patch: SavedPatch, is_earlier: bool = False) -> Json:
    text, is_cut = patch.text.removesuffix(CUT), patch.text.endswith(CUT)
    return {"patch": text, "truncated": is_cut, "commit": patch.commit, "earlier": is_earlier}


def _latest_change(paths: Sequence[Path]) -> SavedPatch | None:
    return next((patch for patch in map(read_saved_patch, reversed(paths)) if patch.text), None)


def _is_live_on_agent(run: RunRecord, workers: Sequence[Worker]) -> bool:
    return not run.ending and any(each.is_worker_agent and each.host == run.worker_host for each in workers)


def _live_patch(run: RunRecord, is_saved: bool, workers: Sequence[Worker], ask_agent: AskAgent | None) -> str | None:
    if ask_agent and _is_live_on_agent(run, workers) and run.progress.workspace_path:
        answer = ask_agent(ReadChanges(run.worker_host, run.progress.workspace_path))
        if answer.error:
            raise OSError(answer.error)
        return answer.patch
    over_ssh = (each for each in workers if each.is_ssh_host and each.host == run.worker_host and not run.ending)
    worker, workspace = next(over_ssh, None) if run.worker_host else THIS_MACHINE, run.progress.workspace_path
    if not worker or not workspace:
        return None
    with closing(open_host(worker, QUICK_SSH)) as host:
        if host.kind(workspace) != "folder" or not (root := root_of(host, workspace)):
            return None
        # A shared workspace goes on changing under other issues, and a checkout's patch is that of its hand-off.
        is_final = root == workspace or (is_saved and is_checkout(host, root, workspace))
        return None if run.ending and is_final else read_changes(host, root, workspace)


def _text(path: Path) -> str:
    return path.read_bytes().decode(errors="replace") if path.is_file() else ""
