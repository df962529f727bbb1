"""At the start and every hour, on each machine: remove the workspaces of issues that were finished unwatched."""

from lorenz.coordinator.draft import Draft
from lorenz.coordinator.starting import root_on, site_for
from lorenz.coordinator.state import Chore, Timer
from lorenz.model.messages import DISPATCHER, TRACKER, Fetch, Fetched, ListWorkspaces, Workspaces
from lorenz.model.runs import THIS_MACHINE

SWEEP = "sweep"
SWEEP_MS = 3_600_000
HURRIED_MS = 30_000


def hurry(draft: Draft) -> None:
    """The change may be to an issue that is not in hand, as from Review to Done."""
    timer = draft.state.next_sweep
    draft.state.next_sweep = Timer(timer.since, min(timer.wait, HURRIED_MS))


def advance(draft: Draft) -> None:
    state, workflow = draft.state, draft.state.workflow
    if SWEEP in state.questions or state.options.dry_run or workflow.workspace.isolation == "none":
        return
    if state.next_sweep.is_due(draft.now) and state.intent == "run":
        state.swept, state.next_sweep = frozenset(), draft.timer(SWEEP_MS)
    machines = (THIS_MACHINE, *(status.worker for status in state.workers if status.keeps_workspaces))
    if worker := next((worker for worker in machines if worker.host not in state.swept), None):
        state.sweeping, state.swept = worker, state.swept | {worker.host}
        draft.ask(
            SWEEP, DISPATCHER, lambda id: ListWorkspaces(id, root_on(worker, workflow), worker, workflow.worker, "", 7)
        )


def on_workspaces(draft: Draft, answer: Workspaces) -> None:
    if not draft.answered(answer.id)[0]:
        return
    if answer.error:
        draft.log("startup_workspace_cleanup_failed", answer.error)
    elif answer.found:
        draft.ask(
            SWEEP,
            TRACKER,
            lambda id: Fetch(id, draft.state.workflow.tracker, tuple(it.identifier for it in answer.found)),
        )


def on_fetched(draft: Draft, question: Fetch, answer: Fetched) -> None:
    state = draft.state
    if answer.error:
        draft.log("startup_workspace_cleanup_failed", answer.error)
    if answer.error or question.tracker != state.workflow.tracker or state.sweeping is None:
        return
    host, listed = state.sweeping.host, {*(question.ids or ())}
    held = {
        *state.issues_in_hand(),
        *(it.issue.id for it in draft.books.chores.values() if it.site.worker.host == host),
    }
    finished = [
        issue
        for issue in answer.listing.issues
        if issue.identifier in listed and issue.id not in held and question.tracker.is_terminal(issue.state)
    ]
    for issue in finished:
        if (site := site_for(state.workflow, issue, state.sweeping)).folder:
            draft.add_chore(Chore("before_remove", issue, site))
    if finished:
        draft.log("startup_workspace_cleanup", f"terminal={len(finished)}")
