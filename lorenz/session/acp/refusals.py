"""Whether a failure is the account's and not the issue's, and when it lifts. Pure.

Only a bridge's own errors and notices count, by their codes or their first words. So neither an issue's text nor
an agent's talk can pause anything.
"""

import re
from datetime import datetime, timedelta, tzinfo
from typing import Any, Literal
from zoneinfo import ZoneInfo

from lorenz.model.json_values import dig, text_at
from lorenz.model.runs import AccountLimit
from lorenz.session.acp.connection import AUTH_REQUIRED

Kind = Literal["rate_limit", "quota", "login"]

BY_CODE: dict[int, Kind] = {AUTH_REQUIRED: "login", 401: "login", 402: "quota", 429: "rate_limit"}
BY_NAME: dict[str, Kind] = {
    # Claude's `errorKind`
    "rate_limit": "rate_limit",
    "billing_error": "quota",
    "account_on_hold": "quota",
    "authentication_failed": "login",
    "oauth_org_not_allowed": "login",
    "verification_required": "login",
    "cloud_credential_error": "login",
    # Codex's `codexErrorInfo`
    "rateLimitExceeded": "rate_limit",
    "usageLimitExceeded": "quota",
    "unauthorized": "login",
    # goose's `reason`
    "credits_exhausted": "quota",
}
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
JUST_PASSED = timedelta(minutes=10)  # A reset time so recent is not tomorrow's.

_SPENT = re.compile(r"(Internal error: )?(You.ve (hit|reached) your|You.re out of|You have exhausted|Quota exceeded)")
_CODEX_STATUS = re.compile(r"(?:exceeded retry limit, last status:|unexpected status) (\d{3})\b")
_CODEX_RATE = re.compile(r"(stream disconnected before completion: )?rate limit (reached|exceeded)", re.IGNORECASE)
_AMOUNT = r"(\d{1,6}(?:\.\d+)?) ?(ms|[dhms])[a-z]*"
_DELAY = re.compile(rf"(?:try again|retry|resets?) (?:in|after) ((?:{_AMOUNT} ?){{1,4}})", re.IGNORECASE)
_CLOCK = re.compile(
    rf"(?:resets|try again at) (?:(?P<month>{'|'.join(MONTHS)}) (?P<day>\d\d?)\w*,? (?:(?P<year>\d{{4}}),? )?(?:at )?)?"
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d))?\s?(?P<half>[ap])m(?: \((?P<zone>[\w/+-]+)\))?",
    re.IGNORECASE,
)


def limit_in_error(code: Any, text: str, data: Any, now: int, zone: tzinfo | None) -> AccountLimit | None:
    """For a JSON-RPC error. `zone` is that of the agent's machine, if it is known."""
    kind = BY_NAME.get(text_at(data, "errorKind") or text_at(data, "codexErrorInfo") or text_at(data, "reason"))
    kind = kind or (BY_CODE.get(code) if isinstance(code, int) else None)
    if kind is None:
        return None
    return AccountLimit("quota" if _SPENT.match(text) else kind, reset_time(text, now, zone))


def limit_in_notice(text: str, now: int, zone: tzinfo | None) -> AccountLimit | None:
    """For the text with which Codex's bridge, not its model, ends a failed turn."""
    status = _CODEX_STATUS.match(text)
    code = int(status[1]) if status else 429 if _CODEX_RATE.match(text) or _SPENT.match(text) else None
    return limit_in_error(code, text, None, now, zone)


def stated_reset(rate_limits: Any) -> int | None:
    """The exact reset time from Claude's rate limits. The one in its error's text is rounded."""
    at = dig(rate_limits, "resetsAt")
    is_usable = text_at(rate_limits, "status") == "rejected" and type(at) in (int, float) and 0 < at < 1e11
    return int(at * 1000) if is_usable else None


def reset_time(text: str, now: int, zone: tzinfo | None) -> int | None:
    if delay := _DELAY.search(text):
        parts = re.findall(_AMOUNT, delay[1].lower())
        return now + round(1000 * sum(float(amount) * SECONDS[unit] for amount, unit in parts))
    if not (clock := _CLOCK.search(text)):
        return None
    try:
        zone = ZoneInfo(clock["zone"]) if clock["zone"] else zone
        return _next_time(clock, datetime.fromtimestamp(now / 1000, zone)) if zone else None
    except (KeyError, ValueError, OSError):  # No such zone or date.
        return None


def _next_time(clock: re.Match[str], now: datetime) -> int:
    hour = int(clock["hour"]) % 12 + 12 * (clock["half"].lower() == "p")
    at = now.replace(hour=hour, minute=int(clock["minute"] or 0), second=0, microsecond=0)
    if clock["month"]:
        month = MONTHS.index(clock["month"].lower()) + 1
        at = at.replace(int(clock["year"] or now.year + (month < now.month)), month, int(clock["day"]))
    elif at < now - JUST_PASSED:
        at += timedelta(days=1)
    return int(at.timestamp() + 60) * 1000  # The text leaves out the seconds.
