"""A job's log, which GitLab calls its trace."""

import re

from lorenz.model.forge import ForgeCheck
from lorenz.remote.gitlab import Api
from lorenz.remote.http import segment
from lorenz.sdk import ForgeError

MAX_LOG_BYTES = 4 << 20
_STAMP = rb"\d{4}-\d\d-\d\dT[\d:.]+Z [0-9a-f]{2}[EO]"  # The time and the stream.
_LINE_HEADER = re.compile(rb"\n%b\+|^%b[ +]" % (_STAMP, _STAMP), re.MULTILINE)  # A plus continues the line before.
_SECTION_MARK = re.compile(rb"section_(?:start|end):\d+:[\w.-]+(?:\[[\w=, ]*\])?\r")
_TERMINAL_CODE = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")


def log_of(api: Api, check: ForgeCheck) -> str | None:
    kind, _, job = check.id.partition(":")
    if kind != "job":
        return None
    path = api.below(f"jobs/{segment(job)}/trace")
    reply = api.request("GET", path, headers={"Accept": "*/*"}, accept=(404,), expect_json=False)
    if reply.status == 404 or not reply.content:
        return None
    if not reply.headers.get("Content-Type", "").startswith("text/plain"):
        cause = f"gitlab api did not send the log of job {job} as text"
        raise ForgeError(f"{cause}. Check whether a proxy or a sign-in page answers in its place.")
    return api.redact(_end_of(_without_marks(reply.content)).decode(errors="replace"))


def _without_marks(trace: bytes) -> bytes:
    for marks in (_LINE_HEADER, _SECTION_MARK, _TERMINAL_CODE):
        trace = marks.sub(b"", trace)
    return trace


def _end_of(log: bytes) -> bytes:
    if len(log) <= MAX_LOG_BYTES:
        return log
    end = log[-MAX_LOG_BYTES:]
    return end.partition(b"\n")[2] or end  # Half a line could hold half a secret, which no one would redact.
