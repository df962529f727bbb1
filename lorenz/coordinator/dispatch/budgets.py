"""What an issue and a day may use up."""

from msgspec.structs import replace

from lorenz.coordinator.draft import Draft
from lorenz.coordinator.records.runs import Run
from lorenz.coordinator.state import State
from lorenz.model.issue import Issue, state_key
from lorenz.model.runs import Allowance, RunRecord, Usage
from lorenz.model.time import DAY_MS


def overspent(state: State, issue: Issue) -> str | None:
    budget, task = state.workflow.budget, state.durable.tasks.get(issue.id)
    return _over(task.spend.usage, "it", "issue", budget.issue_tokens, budget.issue_usd) if task else None


def exhausted(state: State, issue: Issue) -> str | None:
    """Why the issue should wait for a person. The limits on runs are for each slot."""
    if (task := state.durable.tasks.get(issue.id)) is None:
        return None
    budget, spend = state.workflow.budget, task.spend
    in_state = spend.runs_by_state.get(state_key(issue.state), 0)
    likely_cause = "; its agent never reached Lorenz's tools" if spend.lacked_tools else ""
    if _has_reached(spend.failures, budget.failures * task.size):
        return f"{spend.failures} runs in a row failed (budget.failures); the last: {spend.last_error}"
    if _has_reached(spend.failed_checks, budget.failed_checks * task.size):
        return f"{spend.failed_checks} runs in a row ended on a failed check (budget.failed_checks): {spend.last_check}"
    if _has_reached(spend.idle_runs, budget.idle_runs * task.size):
        return f"{spend.idle_runs} runs in a row made no tool call (budget.idle_runs){likely_cause}"
    if _has_reached(in_state, budget.issue_runs * task.size):
        again = f'{in_state} runs started from "{issue.state}", and it is there still or again'
        return f"{again} (budget.issue_runs){likely_cause}"
    return overspent(state, issue)


def day_is_spent(state: State, now: int) -> str | None:
    budget, totals = state.workflow.budget, state.durable.totals
    if totals.day != now // DAY_MS:
        return None
    return _over(totals.day_usage, "today's runs", "daily", budget.daily_tokens, budget.daily_usd)


def allowance(state: State, run: Run, now: int) -> Allowance:
    """How much the run may use. Its Session enforces that itself, also while the daemon is down."""
    budget, totals, own = state.workflow.budget, state.durable.totals, run.progress.usage
    on_issue = state.durable.tasks[run.issue.id].spend.usage
    today = totals.day_usage if totals.day == now // DAY_MS else Usage()
    at_once = min(state.workflow.max_concurrent_agents, max(len(state.polling.candidates), len(state.durable.runs)))
    token_caps = (budget.issue_tokens, on_issue), (budget.daily_tokens, today)
    dollar_caps = (budget.issue_usd, on_issue, run.size), (budget.daily_usd, today, max(at_once, 1))
    tokens = [cap - used.total_tokens for cap, used in token_caps if cap]
    dollars = [(cap - (used.cost_usd or 0), sharers) for cap, used, sharers in dollar_caps if cap]
    spent = own.cost_usd or 0
    return Allowance(
        min((own.total_tokens + left for left in tokens), default=None),
        min((spent + left for left, _ in dollars), default=None),
        min((spent + left / sharers for left, sharers in dollars), default=None),
    )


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
    """Count a run against its issue's limits, unless it was cancelled or its account refused it."""
    ending = record.ending
    if ending is None or ending.outcome == "canceled" or ending.limit:
        return
    spend, succeeded = draft.durable.tasks[run.issue.id].spend, ending.outcome == "success"
    state = state_key(run.started_in or run.issue.state)
    spend = replace(
        spend,
        idle_runs=0 if record.progress.tool_call_count else spend.idle_runs + succeeded,
        lacked_tools=record.progress.turn_count > 0 and not run.reached_tools,
        failures=0 if succeeded else spend.failures + 1,
        last_error=ending.error,
        failed_checks=spend.failed_checks + 1 if run.failed_check else 0,
        last_check=run.failed_check,
        runs_by_state=spend.runs_by_state | {state: spend.runs_by_state.get(state, 0) + 1},
    )
    draft.change_task(run.issue.id, spend=spend)


def on_tick(draft: Draft) -> None:
    totals, today = draft.durable.totals, draft.now // DAY_MS
    if totals.day != today:
        draft.change_totals(day=today, day_usage=Usage())
        if totals.day:
            draft.poll_soon()


def _over(usage: Usage, who: str, scope: str, tokens: int, usd: float) -> str | None:
    if _has_reached(usage.total_tokens, tokens):
        return f"{who} used {usage.total_tokens:,} tokens, and budget.{scope}_tokens is {tokens:,}"
    if _has_reached(usage.cost_usd or 0, usd):
        return f"{who} cost ${usage.cost_usd:,.2f}, and budget.{scope}_usd is {usd:g}"
    return None


def _has_reached(used: float, limit: float) -> bool:
    """A limit of 0 is off."""
    return 0 < limit <= used
