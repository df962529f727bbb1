"""What an issue and a day may use up."""

from msgspec.structs import replace

from lorenz.coordinator.draft import Draft
from lorenz.coordinator.state import Run, State, Tab
from lorenz.model.issue import Issue, state_key
from lorenz.model.runs import RunRecord, Usage

DAY_MS = 86_400_000
TAB_KEPT_DAYS = 90  # After its last use, for an issue that was never seen finished.
UNUSED = Tab()


def overspent(state: State, issue: Issue) -> str | None:
    budget, tab = state.workflow.budget, state.books.tabs.get(issue.id, UNUSED)
    return _over(tab.usage, "it", "issue", budget.issue_tokens, budget.issue_usd)


def exhausted(state: State, issue: Issue) -> str | None:
    """Why the issue should wait for a person."""
    if (tab := state.books.tabs.get(issue.id)) is None:
        return None
    budget, in_state = state.workflow.budget, tab.runs_by_state.get(state_key(issue.state), 0)
    if 0 < budget.failures * tab.size <= tab.failures:
        return f"{tab.failures} runs in a row failed (budget.failures); the last: {tab.last_error}"
    if 0 < budget.idle_runs * tab.size <= tab.idle_runs:
        return f"{tab.idle_runs} runs in a row made no tool call (budget.idle_runs)"
    if 0 < budget.issue_runs * tab.size <= in_state:
        return f'{in_state} runs did not move it on from "{issue.state}" (budget.issue_runs)'
    return overspent(state, issue)


def day_is_spent(state: State, now: int) -> str | None:
    budget, totals = state.workflow.budget, state.books.totals
    if totals.day != now // DAY_MS:
        return None
    return _over(totals.day_usage, "today's runs", "daily", budget.daily_tokens, budget.daily_usd)


def charge(draft: Draft, issue: Issue, usage: Usage) -> None:
    state, totals = draft.state, draft.books.totals
    was_spent, today = day_is_spent(state, draft.now), draft.now // DAY_MS
    draft.change_totals(day=today, day_usage=totals.day_usage + usage if totals.day == today else usage)
    if not was_spent and (spent := day_is_spent(state, draft.now)):
        draft.log("daily_budget_spent", spent)
    tab = draft.books.tabs.get(issue.id, UNUSED)
    draft.books.tabs[issue.id] = replace(tab, at=draft.now, usage=tab.usage + usage)
    if overspent(state, issue):
        draft.confirm(issue.id)  # It parks only if it is still wanted.


def count_run(draft: Draft, run: Run, record: RunRecord) -> None:
    """A run that was stopped, or that its account refused, says nothing about its issue."""
    ending = record.ending
    if ending is None or ending.outcome == "canceled" or ending.limit:
        return
    tab, succeeded = draft.books.tabs.get(run.issue.id, UNUSED), ending.outcome == "success"
    state = state_key(run.issue.state)
    draft.books.tabs[run.issue.id] = replace(
        tab,
        at=draft.now,
        size=run.size,
        idle_runs=0 if record.progress.tool_call_count else tab.idle_runs + succeeded,
        failures=0 if succeeded else tab.failures + 1,
        last_error=ending.error,
        runs_by_state=tab.runs_by_state | {state: tab.runs_by_state.get(state, 0) + 1},
    )


def renew(draft: Draft, issue_id: str) -> None:
    draft.books.tabs.pop(issue_id, None)


def on_tick(draft: Draft) -> None:
    totals, today = draft.books.totals, draft.now // DAY_MS
    if totals.day != today and not draft.state.options.dry_run:
        draft.change_totals(day=today, day_usage=Usage())
        if totals.day:
            oldest = (totals.day - TAB_KEPT_DAYS) * DAY_MS
            draft.books.tabs = {issue_id: tab for issue_id, tab in draft.books.tabs.items() if tab.at >= oldest}
            draft.poll_soon()


def _over(usage: Usage, who: str, scope: str, tokens: int, usd: float) -> str | None:
    if 0 < tokens <= usage.total_tokens:
        return f"{who} used {usage.total_tokens:,} tokens, and budget.{scope}_tokens is {tokens:,}"
    if 0 < usd <= (usage.cost_usd or 0):
        return f"{who} cost ${usage.cost_usd:,.2f}, and budget.{scope}_usd is {usd:g}"
    return None
