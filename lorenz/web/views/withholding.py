"""What a caller without the control token gets of an open route's reply. An agent can be that caller.

Figures pass. Text passes only in the fields that are listed here, so a new field is withheld until someone lists it.
"""

import re
from functools import cache
from typing import Any

from lorenz.model.snapshot import CAPACITY_LABELS

WITHHELD = "[needs the control token]"
# fmt: off
# Wherever they stand: names, states, places and times, and the daemon's own faults.
OPEN_FIELDS = {
    "id", "issue_id", "identifier", "issue_identifier", "issue_title", "url", "issue_url", "run_id", "latest_run_id",
    "session_id", "executor_pid", "owner_id", "name", "actor", "agent_kind", "agents", "model", "tracker", "version",
    "state", "status", "phase", "outcome", "latest_outcome", "kind", "view", "label", "event", "last_event",
    "active_states", "terminal_states", "last_operation", "leadership_store_kind",
    "host", "hostname", "worker_host", "affinity_host", "address", "board_url", "branch", "commit", "repository",
    "path", "workspace_path", "workspace_root", "workflow_path", "lock_path", "lorenz_log_file",
    "at", "since", "until", "start", "day", "generated_at", "started_at", "ended_at", "reserved_at", "due_at",
    "parked_at", "asked_at", "last_event_at", "heartbeat_at", "last_poll_at", "next_poll_at", "hydrated_at",
    "last_checkpoint_at",
    "last_poll_error", "last_reload_error", "storage_error",
}
# By the list or object that holds them, since the same name holds an agent's words elsewhere.
OPEN_WITHIN = {
    "tasks": {"title", "fix"}, "issues": {"title", "fix"}, "waiting": {"reason"}, "blocked": {"reason"},
    "workers": {"detail"}, "poll": {"last_error"}, "error": {"code", "message"},
    "problems": {"cause"}, "last_crash": {"cause"}, "sandbox": {"detail"},
}
# The reasons to wait whose `detail` quotes no run and no issue's text.
PLAIN_REASONS = {
    *CAPACITY_LABELS, "eligible", "running", "inactive", "terminal", "unassigned", "unrouted", "blocked", "paused",
    "dry_run", "stopping", "storage_error", "workspace_busy", "daily_budget",
}
# fmt: on
# These may quote an agent's last words or a hook's output. The code that they start with passes.
FAILURES = {"failure_reason", "latest_failure_reason", "error", "last_error", "reason"}
_FAILURE_CODE = re.compile(r"[a-z]+(?:_[a-z]+)+: ")


def without_private_text(reply: Any, holder: str = "") -> Any:
    """`holder` is the name of the field that holds `reply`."""
    if isinstance(reply, list | tuple):
        return [without_private_text(entry, holder) for entry in reply]
    if not isinstance(reply, dict):
        return reply if holder in OPEN_FIELDS else _withheld(reply, holder)
    if holder == "rate_limits":  # The account's figures, under the agent's own names.
        return reply
    open_here = _open_in(holder, has_plain_detail=holder == "waiting" and reply["reason"] in PLAIN_REASONS)
    shown = dict(reply)
    for name, value in reply.items():
        if value and not (name in open_here and isinstance(value, str)):
            shown[name] = without_private_text(value, name)
    return shown


@cache
def _open_in(holder: str, has_plain_detail: bool) -> set[str]:
    return OPEN_FIELDS | OPEN_WITHIN.get(holder, set()) | ({"detail"} if has_plain_detail else set())


def _withheld(value: object, field: str) -> object:
    if not value or isinstance(value, int | float):
        return value
    code = _FAILURE_CODE.match(str(value)) if field in FAILURES else None
    return f"{code[0] if code else ''}{WITHHELD}"
