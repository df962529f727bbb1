"""Reading the tracker: polls for candidates, and lookups of the issues that are in hand."""

from lorenz.coordinator import reconciling, starting, sweeping
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.ranking import dispatch_order
from lorenz.coordinator.state import State, Timer
from lorenz.model.issue import Issue
from lorenz.model.messages import TRACKER, Fetch, Fetched, Refreshing
from lorenz.model.settings import TrackerSettings

POLL, LOOKUP = "poll", "lookup"
PROGRESS_MS = 20_000
NEVER_MS = 1 << 50


def on_refresh(draft: Draft) -> None:
    draft.reply(Refreshing(coalesced=POLL in draft.state.questions))
    draft.poll_soon()


def on_push(draft: Draft) -> None:
    if not draft.state.polling.next.is_due(draft.now):
        draft.log("tracker_push", draft.state.workflow.tracker.provider)
    sweeping.hurry(draft)
    draft.poll_soon()


def on_tick(draft: Draft) -> None:
    state = draft.state
    due = frozenset(seat for seat, retry in draft.books.retries.items() if retry.timer.is_due(draft.now))
    for seat in sorted(due - state.announced_due):
        retry = draft.books.retries[seat]
        draft.poll_soon()
        if not (retry.stopped or state.options.once or retry.issue.id in draft.books.parked):
            draft.log("retry_timer_due", f"{retry.issue.identifier} attempt={retry.attempt}", retry.issue.id)
    state.announced_due = due

    if (poll := state.questions.get(POLL)) and state.polling.progress.is_due(draft.now):
        draft.log("poll_progress", f"still polling ({(draft.now - poll.asked_at) // 1000}s elapsed)")
        draft.change_polling(progress=draft.timer(PROGRESS_MS))


def advance(draft: Draft) -> None:
    state = draft.state
    # The only poll of `--once` waits until what a crash left has been tidied, or it would start nothing.
    too_early = state.options.once and not (state.polling.count or state.options.dry_run) and bool(state.tidying())
    if POLL not in state.questions and state.polling.next.is_due(draft.now) and not too_early:
        _poll(draft)
    if LOOKUP not in state.questions and (state.to_confirm or state.to_refresh):
        _look_up(draft)


def on_fetched(draft: Draft, answer: Fetched) -> None:
    topic, question = draft.answered(answer.id)
    if topic == POLL:
        _on_polled(draft, question, answer)
    elif topic == LOOKUP:
        _on_looked_up(draft, question, answer)
    elif topic == sweeping.SWEEP:
        sweeping.on_fetched(draft, question, answer)


def _poll(draft: Draft) -> None:
    state = draft.state
    if state.reload_error:
        draft.log("workflow_reload_failed", state.reload_error)
    if not state.options.dry_run:
        state.to_refresh = state.to_refresh.union(state.issues_in_hand())
    if state.intent != "run" or (state.options.once and state.polling.count):
        draft.change_polling(next=draft.timer(state.workflow.poll_interval_ms))
        return
    # Whatever asks for a poll from here on gets another one after this.
    draft.change_polling(next=draft.timer(NEVER_MS), progress=draft.timer(PROGRESS_MS))
    draft.ask(POLL, TRACKER, lambda id: Fetch(id, state.workflow.tracker, watch=not state.options.dry_run))


def _on_polled(draft: Draft, question: Fetch, answer: Fetched) -> None:
    state = draft.state
    if question.tracker != state.workflow.tracker or state.loading:
        draft.poll_soon()  # The answer is for a workflow that is no longer in force.
        return
    if state.polling.next != Timer():
        draft.change_polling(next=draft.timer(state.workflow.poll_interval_ms))
    failure = answer.error or answer.listing.error
    error = failure and draft.redact(failure)
    draft.change_polling(count=state.polling.count + 1, last_at=draft.now, error=error, eligible=0)
    if error:
        draft.log("poll_error", error)
    if answer.error:
        return
    for issue_id, fault in answer.listing.unreadable.items():
        if state.polling.unreadable.get(issue_id) != fault:
            draft.log("issue_malformed", fault if issue_id in fault else f"{issue_id} {fault}", issue_id)
    candidates = {issue.id: issue for issue in sorted(answer.listing.issues, key=dispatch_order)}
    draft.change_polling(candidates=candidates, unreadable=answer.listing.unreadable)
    starting.choose(draft)


def _look_up(draft: Draft) -> None:
    state = draft.state
    kept = {run.issue.id: state.workflow_of(run).tracker for run in draft.books.runs.values()}

    def tracker_of(issue_id: str) -> TrackerSettings:
        return kept.get(issue_id, state.workflow.tracker)

    wanted = sorted(state.to_confirm | state.to_refresh)
    # Trackers take turns, so that none is starved by another's steady needs.
    tracker = tracker_of(wanted[state.questions_asked % len(wanted)])
    ids = tuple(issue_id for issue_id in wanted if tracker_of(issue_id) == tracker)
    state.to_confirm, state.to_refresh = state.to_confirm.difference(ids), state.to_refresh.difference(ids)
    draft.ask(LOOKUP, TRACKER, lambda id: Fetch(id, tracker, ids))


def _on_looked_up(draft: Draft, question: Fetch, answer: Fetched) -> None:
    state, ids = draft.state, question.ids or ()
    found = {issue.id: issue for issue in answer.listing.issues}
    error = answer.error or answer.listing.error
    faults = (dict.fromkeys({*ids} - found.keys(), error) if error else {}) | answer.listing.unreadable
    readings = {issue_id: faults.get(issue_id) or found.get(issue_id) for issue_id in ids}
    for fault in sorted({faults[issue_id] for issue_id in faults.keys() & state.issues_in_hand()}):
        draft.log("reconcile_refresh_failed", fault)
    if question.tracker == state.workflow.tracker:
        _update_candidates(draft, readings)
    reconciling.reconcile(draft, readings, question.tracker)
    starting.confirm(draft, readings, question.tracker)


def _update_candidates(draft: Draft, readings: dict[str, Issue | str | None]) -> None:
    old = draft.state.polling.candidates
    news = {key: read for key, read in readings.items() if not isinstance(read, str) and old.get(key, read) != read}
    if news:
        is_active = draft.state.workflow.tracker.is_active
        draft.change_polling(
            candidates={key: issue for key, issue in (old | news).items() if issue and is_active(issue.state)}
        )


def is_reading(state: State) -> bool:
    return bool(state.to_confirm or state.questions.keys() & {POLL, LOOKUP, sweeping.SWEEP})
