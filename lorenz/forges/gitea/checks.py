"""A commit's checks, from its statuses and the rules of the base. Pure."""

import re
from collections.abc import Sequence
from urllib.parse import urljoin

from lorenz.forges.gitea.records import Status
from lorenz.model.forge import CheckState, ForgeCheck

_STATES: dict[str, CheckState] = {
    "success": "passed",
    "skipped": "passed",
    "warning": "passed",  # As in the commit's combined status.
    "failure": "failed",
    "error": "failed",
}
# Actions reports a cancelled job as a failure. Only its description differs, and that is never translated.
_CANCELLED = re.compile(r"Has been cancelled$|Cancell?ed after \d")
_GLOB_PART = re.compile(r"\\(?P<escaped>.)|\[(?P<negation>!?)(?P<members>[^]]+)]|.", re.S)


def checks_of(commit: str, statuses: Sequence[Status], required: Sequence[str], page: str) -> tuple[ForgeCheck, ...]:
    """`page` is any address on the site, since Actions' links have no host."""
    latest = {status.context: status for status in sorted(statuses, key=lambda status: status.id)}
    reported = [
        ForgeCheck(
            id=f"{commit}:{status.id}",
            name=status.context,
            state=_state_of(status),
            summary=status.description,
            url=urljoin(page, status.target_url) if re.match("/[^/]", status.target_url) else status.target_url or None,
        )
        for status in latest.values()
    ]
    missing = [glob for glob in dict.fromkeys(required) if not any(matches(glob, name) for name in latest)]
    return (*reported, *(ForgeCheck(id=f"required:{glob}", name=glob, state="expected") for glob in missing))


def matches(glob: str, name: str) -> bool:
    """Gitea's globs have `{a,b}` and backslashes, which `fnmatch` lacks. One that is malformed matches nothing."""
    pattern, depth = "", 0
    for part in _GLOB_PART.finditer(glob):
        if part["members"]:
            members = "-".join(map(re.escape, part["members"].split("-")))
            pattern += f"[{'^' if part['negation'] else ''}{members}]"
            continue
        syntax = {"*": ".*", "?": ".", "{": "(?:"} | ({",": "|", "}": ")"} if depth else {})
        pattern += syntax.get(part[0]) or re.escape(part["escaped"] or part[0])
        depth = max(0, depth + {"{": 1, "}": -1}.get(part[0], 0))
    try:
        return bool(re.fullmatch(pattern, name, re.S))
    except re.error:
        return False


def _state_of(status: Status) -> CheckState:
    if status.status != "success" and _CANCELLED.match(status.description):
        return "cancelled"
    return _STATES.get(status.status, "pending")
