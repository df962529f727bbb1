"""Calling `advance` of each part of delivery, in order."""

from lorenz.coordinator.delivery import checks, landed, queue, reviewing, surveying
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.forge import endings, requests
from lorenz.coordinator.state import State
from lorenz.coordinator.tasks import phases


def advance(draft: Draft) -> None:
    endings.advance(draft)
    for task in [task for task in draft.durable.tasks.values() if task.phase in ("checking", "landing")]:
        phases.settle(draft, task.issue.id, "it is no longer approved, or its review is over")
    landed.advance(draft)
    reviewing.advance(draft)
    queue.advance(draft)
    checks.advance(draft)
    surveying.advance(draft)
    requests.advance(draft)


def is_busy(state: State, now: int) -> bool:
    """Whether delivery has work that needs no person. A drain and `--once` wait for that."""
    return queue.is_busy(state) or landed.is_busy(state) or reviewing.is_busy(state, now) or requests.is_busy(state)
