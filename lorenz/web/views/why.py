"""Why nothing is running, and what to say of an issue that nobody knows."""

import difflib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

from actors.tree import ServiceStatus
from lorenz.model.json_values import Json
from lorenz.model.snapshot import Snapshot
from lorenz.model.task_status import TaskStatus
from lorenz.model.time import iso

Finding = tuple[str, str, str]  # Reason, detail, fix.
NAMES_SHOWN = 10
WORKER_FAULTS = ("worker_unreachable", "worker_driver_error")


def suggestion(name: str, identifiers: Iterable[str]) -> str:
    known = {identifier.casefold(): identifier for identifier in identifiers}
    typed = name.casefold()
    near = [key for key in known if key.endswith((f"-{typed}", f"#{typed}"))]  # The number alone.
    near = near[:3] or difflib.get_close_matches(typed[:100], known, n=1, cutoff=0.7)
    return f"Did you mean {' or '.join(known[key] for key in near)}?" if near else ""


def daemon_why(snapshot: Snapshot | None, services: Sequence[ServiceStatus]) -> Json:
    findings = [
        (
            "crash_loop",
            f"the {service.name} keeps crashing: {service.last_crash.cause if service.last_crash else 'cause unknown'}",
            "The event log has the traceback. Lorenz goes on restarting it.",
        )
        for service in services
        if service.crash_looping
    ]
    if snapshot is None:
        findings.append(("unresponsive", "the coordinator does not answer", "See `lorenz ps` and the event log."))
        return _view("The daemon's state is unknown.", 0, findings, [])
    waiting = {
        retry.issue.id: (retry.issue.identifier, "retry_not_due", retry.error or "it goes on in a new run")
        for retry in snapshot.retrying
    } | {entry.issue.id: (entry.issue.identifier, entry.reason, entry.detail) for entry in snapshot.waiting}
    findings += _findings(snapshot)
    running = len(snapshot.running)
    summary = f"{running} of {snapshot.max_concurrent_agents} agents are at work." if running else "Nothing is running."
    return _view(summary, running, findings, list(waiting.values()))


def _view(summary: str, running: int, findings: Sequence[Finding], waiting: Sequence[tuple[str, str, str]]) -> Json:
    return {
        "summary": summary,
        "running": running,
        "findings": [{"reason": reason, "detail": detail, "fix": fix} for reason, detail, fix in findings],
        "counts": dict(Counter(reason for _, reason, _ in waiting).most_common()),
        "waiting": [{"identifier": name, "reason": reason, "detail": detail} for name, reason, detail in waiting],
    }


def _findings(snapshot: Snapshot) -> Iterator[Finding]:
    if snapshot.stopping:
        yield "stopping", "the daemon is stopping", "Start it again when it has exited."
    if error := snapshot.storage_error:
        yield "storage_error", error, "Mend that, as by freeing space; Lorenz then goes on."
    if error := snapshot.poll.last_error:
        yield "poll_error", f"the last poll failed: {error}", "`lorenz doctor --live` checks the tracker's settings."
    if error := snapshot.forge_error:
        yield "forge_error", f"the forge can't be read: {error}", "`lorenz doctor --live` checks the forge's settings."
    if error := snapshot.reload_error:
        detail = f"the workflow's last edit was refused, so the settings from before it are in force: {error}"
        yield "stale_workflow", detail, "Correct the file. It loads when you save it."
    if snapshot.paused:
        yield "paused", "new runs are paused", "Run `lorenz resume`."
    for hold in snapshot.holds:
        yield "hold", f"{hold.name} is on hold until {iso(hold.until)}: {hold.reason}", "It ends by itself."
    for asking in snapshot.approvals:
        name, request = asking.issue.identifier, asking.approval
        rule = f" ({request.rule})" if request.rule else ""
        detail = f"{name} asks for permission{rule}: {request.command or request.title}"
        yield "approval", detail, f"Run `lorenz approve {name} --request {request.id}`, or `lorenz deny {name}`."
    yield from _of_tasks(snapshot.tasks, has_forge=snapshot.forge is not None)
    for entry in [it for it in snapshot.waiting if it.reason == "malformed"][:NAMES_SHOWN]:
        yield "malformed", f"{entry.issue.identifier} can't be read: {entry.detail}", "Correct it in the tracker."
    for reason, detail in {it.reason: it.detail for it in snapshot.waiting if it.reason in WORKER_FAULTS}.items():
        yield reason, detail, "`lorenz doctor --live` checks the workers."
    if snapshot.poll.last_poll_at is None and not (snapshot.running or snapshot.poll.last_error):
        yield "first_poll", "the tracker has not answered the first poll yet", "Ask again in a moment."
    elif not _is_quiet_explained(snapshot):
        yield _of_an_empty_tracker(snapshot)


def _is_quiet_explained(snapshot: Snapshot) -> bool:
    has_issues = snapshot.tasks or snapshot.running or snapshot.waiting or snapshot.retrying or snapshot.reserving
    is_held = snapshot.paused or snapshot.holds or snapshot.stopping
    has_fault = snapshot.poll.last_error or snapshot.storage_error
    return bool(has_issues or is_held or has_fault)


def _of_an_empty_tracker(snapshot: Snapshot) -> Finding:
    states = " or ".join(f'"{state}"' for state in snapshot.active_states)
    if _has_been_finding_issues(snapshot):
        return "no_work", f"no issue is left in {states}", "Add one, or move one there."
    fix = "Move one there. If one is there, check the spelling in tracker.active_states, and `lorenz why ISSUE`."
    return "empty_state", f"the tracker lists no issue in {states}", fix


def _has_been_finding_issues(snapshot: Snapshot) -> bool:
    """With the settings now in force: a restart or a reload may have brought a misspelt state."""
    since_reload = takewhile(lambda event: event.type != "workflow_reloaded", snapshot.recent_events)
    return any(event.issue_id and event.at >= snapshot.hydrated_at for event in since_reload)


def _of_tasks(tasks: Sequence[TaskStatus], has_forge: bool) -> Iterator[Finding]:
    """Those that need no run just now."""
    if asking := [task for task in tasks if task.phase == "asking"]:
        fix = "`lorenz list` shows each question, and `lorenz say ISSUE TEXT` answers it."
        yield "question", f"a question on {_names(asking)} waits for an answer", fix
    if checked := [task for task in tasks if task.phase == "checking" and task.pull]:
        yield "checking", f"the work on {_names(checked)} is being checked", "`lorenz why ISSUE` shows each check."
    if in_review := [task for task in tasks if task.phase == "review"]:
        detail = f"the work on {_names(in_review)} waits for a person"
        yield "review", detail, "`lorenz list` says where it is, and what to do next."
    if parked := [task for task in tasks if task.phase == "parked"]:
        detail = f"{_names(parked)} are parked" if parked[1:] else f"{_names(parked)} is parked: {parked[0].detail}"
        yield "parked", detail, "`lorenz list` gives the cause, and `lorenz retry ISSUE` runs it again."
    for task in (task for task in tasks if task.landed and task.obstacle):
        yield "landing_held", f"{task.issue.identifier}: {task.obstacle}", "`lorenz doctor --live` checks the tracker."
    landing = [task for task in tasks if task.phase == "landing" and not task.landed]
    for obstacle in dict.fromkeys(task.obstacle for task in landing if task.obstacle):
        held = _names([task for task in landing if task.obstacle == obstacle])
        yield "landing_held", f"{held} cannot land: {obstacle}", "It stays approved, and lands once that is cleared."
    if under_way := [task for task in landing if not task.obstacle]:
        place = "is approved, and waits to be merged on the forge" if has_forge else "is in the merge queue"
        yield "landing", f"the work on {_names(under_way)} {place}", "`lorenz list` shows how far it is."


def _names(tasks: Sequence[TaskStatus]) -> str:
    more = f" and {len(tasks) - NAMES_SHOWN} more" if tasks[NAMES_SHOWN:] else ""
    return ", ".join(task.issue.identifier for task in tasks[:NAMES_SHOWN]) + more
