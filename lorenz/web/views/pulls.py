"""A task's pull request, as the API shows it."""

from lorenz.model.json_values import Json
from lorenz.model.task_status import TaskStatus


def pull_view(task: TaskStatus) -> Json | None:
    if not (pull := task.pull):
        return None
    submission = next((slot.submission for slot in task.slots if slot.slot == pull.slot), None)
    return {
        "number": pull.number,
        "url": _web_address(pull.url),
        "state": pull.state,
        "branch": pull.branch,
        "base": pull.base,
        "head": pull.head,
        "is_outdated": bool(pull.is_open and submission and not pull.is_at(submission.commit)),
        "is_draft": pull.is_draft,
        "is_queued": pull.is_queued,
        "mergeability": pull.mergeability,
        "checks_verdict": pull.verdict,
        "is_green": pull.is_green,
        "stall": pull.stall,
        "check_count": pull.check_count,
        "checks": [
            {"name": check.name, "state": check.state, "summary": check.summary, "url": _web_address(check.url)}
            for check in pull.checks
        ],
        "reviews": [{"author": it.author, "verdict": it.verdict, "commit": it.commit} for it in pull.reviews],
        "approved_by": task.forge_approvers,
        "changes_requested_by": pull.objectors,
    }


def _web_address(url: str | None) -> str | None:
    """Whoever posts a check chooses its address."""
    return url if url and url.lower().startswith(("http://", "https://")) else None
