"""What follows a turn."""

from typing import Literal, NamedTuple

from lorenz.model.issue import Issue
from lorenz.model.routing import agent_for
from lorenz.model.settings import AgentRecord, Workflow

Kind = Literal["first", "continuation", "messages"]


class Turns(NamedTuple):
    last: Kind = "first"
    prompted: int = 1
    for_messages: int = 0  # Counted apart, so that talking to an agent does not use up its turns.


def next_turn(
    turns: Turns, workflow: Workflow, agent: AgentRecord, issue: Issue, *, called_tools: bool, has_messages: bool
) -> Turns | None:
    """None: the run is over."""
    max_turns = workflow.profile(issue.state).max_turns
    if agent_for(issue, workflow) != agent:
        return None
    if has_messages and turns.for_messages < max_turns:
        return Turns("messages", turns.prompted, turns.for_messages + 1)
    if turns.prompted >= max_turns or (turns.last == "continuation" and not called_tools):
        return None
    return Turns("continuation", turns.prompted + 1, turns.for_messages)
