"""What a Session says to its agent around the workflow's prompt, and its warnings about that agent."""

from lorenz.model.runs import Usage
from lorenz.model.session import SessionSpec
from lorenz.model.settings import AgentRecord, Budget

RESUMED = (
    "Your last run on this issue was cut off, through no fault of yours. The workspace is as you left it. "
    "Check what is already done before you do it again. The task, as it stands now:"
)
SENT_BACK = (
    "You handed this issue on, and it has come back to you. Find out why from any messages below and from the "
    "issue's comments, go on from what is in the workspace, and hand it on again. The task, as it stands now:"
)
SENT_BACK_AFRESH = (
    "An earlier run handed this issue on, and it has come back. Find out why from any messages below and from the "
    "issue's comments, and go on from what is in the workspace. The task, as it stands now:"
)
ANSWERED = (
    "This issue waited for an answer to a question. Any answer is in the messages below; if there is none, use your "
    "own judgement. Go on from what is in the workspace. The task, as it stands now:"
)
PARTS_ARE_READY = (
    "This issue was split, and its parts have been worked on. Check that the whole is now done, do what is left, and "
    "hand it on, also if nothing is left to change. Do not split it again. The task, as it stands now:"
)
REMINDER = "You have not given a verdict, so nothing is approved. Call `lorenz_verdict` now."


def opening(spec: SessionSpec, *, resumed: bool) -> str:
    """What comes before the prompt, in a run that goes on from an earlier one."""
    if spec.waited_for == "answer":
        return ANSWERED
    if spec.waited_for == "parts":
        return PARTS_ARE_READY
    if spec.sent_back:
        return SENT_BACK if resumed else SENT_BACK_AFRESH
    return RESUMED if resumed else ""


def continuation_prompt(turn: int, max_turns: int) -> str:
    return (
        "Continuation guidance:\n\n"
        "- Your last turn ended normally, but the issue is still in an active state.\n"
        f"- This is turn {turn} of {max_turns} in this run.\n"
        "- Pick up from the workspace and your notes as they are now; do not start over.\n"
        "- The task is earlier in this thread, so there is no need to restate it.\n"
        "- Keep working for as long as the issue is active, unless you are truly blocked."
    )


def unmeasured_caps(budget: Budget, agent: AgentRecord, usage: Usage) -> str | None:
    """After a turn: a warning if a cap is set that this agent's reports do not count towards."""
    units: tuple[str, ...]
    if not usage.total_tokens and usage.cost_usd is None:
        units, lacking, fix = ("tokens", "usd"), "usage", "Only the limits on runs, turns and time stop it."
    elif not usage.total_tokens:
        units, lacking, fix = ("tokens",), "tokens", "Cap dollars instead."
    elif usage.cost_usd is None:
        units, lacking, fix = ("usd",), "cost", f"Set agents.{agent.kind}.prices, or cap tokens instead."
    else:
        return None
    keys = [f"{scope}_{unit}" for unit in units for scope in ("issue", "daily")]
    caps = " and ".join(f"budget.{key}" for key in keys if getattr(budget, key))
    return f"{caps} cannot stop {agent.kind}, since it has reported no {lacking}. {fix}" if caps else None


def unreached_tools(agent: AgentRecord, takes_tools: bool) -> str:
    """The warning after a turn of an agent that has not connected to Lorenz's MCP server."""
    fix = (
        "Check whether a proxy in the agent's own settings, or a policy on MCP servers, is in the way"
        if takes_tools
        else "It does not say that it takes MCP servers over HTTP, as a later version may"
    )
    return (
        f"{agent.kind} never reached Lorenz's tools, so it cannot report on the issue or hand it on with them. {fix}."
    )
