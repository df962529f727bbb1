"""What an issue and a day may use up."""

from msgspec.structs import replace

from lorenz.coordinator.draft import Draft
from lorenz.coordinator.state import Run, State
from lorenz.model.issue import Issue, state_key
from lorenz.model.runs import RunRecord, Usage

DAY_MS = 86_400_000


def overspent(state: State, issue: Issue) -> str | None:
    budget, task = state.workflow.budget, state.durable.tasks.get(issue.id)
    return _over(task.spend.usage, "it", "issue", budget.issue_tokens, budget.issue_usd) if task else None


def exhausted(state: State, issue: Issue) -> str | None:
    """Why the issue should wait for a person. The limits on runs are for each slot."""
    if (task := state.durable.tasks.get(issue.id)) is None:
        return None
    budget, spend = state.workflow.budget, task.spend
    in_state = spend.runs_by_state.get(state_key(issue.state), 0)
    if 0 < budget.failures * task.size <= spend.failures:
        return f"{spend.failures} runs in a row failed (budget.failures); the last: {spend.last_error}"
    if 0 < budget.idle_runs * task.size <= spend.idle_runs:
        return f"{spend.idle_runs} runs in a row made no tool call (budget.idle_runs)"
    if 0 < budget.issue_runs * task.size <= in_state:
        return f'{in_state} runs did not move it on from "{issue.state}" (budget.issue_runs)'
    return overspent(state, issue)


def day_is_spent(state: State, now: int) -> str | None:
    budget, totals = state.workflow.budget, state.durable.totals
    if totals.day != now // DAY_MS:
        return None
    return _over(totals.day_usage, "today's runs", "daily", budget.daily_tokens, budget.daily_usd)


def charge(draft: Draft, issue: Issue, usage: Usage) -> None:
    state, totals = draft.state, draft.durable.totals
    was_spent, today = day_is_spent(state, draft.now), draft.now // DAY_MS
    draft.change_totals(day=today, day_usage=totals.day_usage + usage if totals.day == today else usage)
    if not was_spent and (spent := day_is_spent(state, draft.now)):
        draft.log("daily_budget_spent", spent)
    task = draft.durable.tasks[issue.id]
    draft.change_task(issue.id, spend=replace(task.spend, usage=task.spend.usage + usage), usage=task.usage + usage)
    if overspent(state, issue):
        draft.confirm(issue.id)  # It parks only if it is still wanted.


def count_run(draft: Draft, run: Run, record: RunRecord) -> None:
    """A run that was stopped, or that its account refused, says nothing about its issue."""
    ending = record.ending
    if ending is None or ending.outcome == "canceled" or ending.limit:
        return
    spend, succeeded = draft.durable.tasks[run.issue.id].spend, ending.outcome == "success"
    state = state_key(run.issue.state)
    spend = replace(
        spend,
        idle_runs=0 if record.progress.tool_call_count else spend.idle_runs + succeeded,
        failures=0 if succeeded else spend.failures + 1,
        last_error=ending.error,
        runs_by_state=spend.runs_by_state | {state: spend.runs_by_state.get(state, 0) + 1},
    )
    draft.change_task(run.issue.id, spend=spend)


def on_tick(draft: Draft) -> None:
    totals, today = draft.durable.totals, draft.now // DAY_MS
    if totals.day != today and not draft.state.options.dry_run:
        draft.change_totals(day=today, day_usage=Usage())
        if totals.day:
            draft.poll_soon()


def _over(usage: Usage, who: str, scope: str, tokens: int, usd: float) -> str | None:
    if 0 < tokens <= usage.total_tokens:
        return f"{who} used {usage.total_tokens:,} tokens, and budget.{scope}_tokens is {tokens:,}"
    if 0 < usd <= (usage.cost_usd or 0):
        return f"{who} cost ${usage.cost_usd:,.2f}, and budget.{scope}_usd is {usd:g}"
    return None
