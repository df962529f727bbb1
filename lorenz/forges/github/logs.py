"""What a failed check printed."""

import re
from collections.abc import Iterable

from lorenz.forges.github import queries
from lorenz.forges.github.api import Forbidden, ForgeApi
from lorenz.forges.github.checks import CHECK_RUN, JOB
from lorenz.model.json_values import Json, dig
from lorenz.remote.errors import RemoteError
from lorenz.remote.http import segment
from lorenz.sdk import ForgeCheck

PART_BYTES = 1 << 20  # Kept of what leads up to the first error, and again of the log's end.
AFTER_ERROR_BYTES = 1 << 16
MAX_READ_BYTES = 512 << 20
ERROR_MARK = b"##[error]"
GAP = b"\n[Lorenz left out a part of the log]\n"
# The time at the start of each line, and the marks that fold the log into sections.
NOISE = re.compile(r"^\ufeff?(?:\d{4}-\d\d-\d\dT[\d:.]+Z ?)?(?:##\[group\]|##\[endgroup\]\r?\n?)?", re.M)


def output_of(api: ForgeApi, check: ForgeCheck) -> str | None:
    kind, _, rest = check.id.partition(":")
    if kind not in (JOB, CHECK_RUN):
        return None
    number, _, node_id = rest.partition(":")
    text = (_job_log(api, number) if kind == JOB else None) or _report(api, node_id)
    return api.redact(text) if text else None


def bounded(chunks: Iterable[bytes]) -> bytes:
    """The part around the first error, and the end. A job's last steps only clean up, and may print a lot."""
    around_error, end, has_gap, count = b"", bytearray(), False, 0
    error_at = -1  # In `end`.
    for chunk in chunks:
        searched = max(0, len(end) - len(ERROR_MARK))
        end += chunk
        if not around_error and error_at < 0:
            error_at = end.find(ERROR_MARK, searched)
        if error_at >= 0 and len(end) >= error_at + AFTER_ERROR_BYTES:
            around_error = _last_part(end[: error_at + AFTER_ERROR_BYTES], has_gap)
            end, has_gap, error_at = end[error_at + AFTER_ERROR_BYTES :], False, -1
        if error_at < 0 and len(end) > 2 * PART_BYTES:
            end, has_gap = end[-PART_BYTES:], True
        if (count := count + len(chunk)) > MAX_READ_BYTES:
            return around_error + _last_part(end, has_gap) + GAP
    return around_error + _last_part(end, has_gap)


def _last_part(data: bytearray, has_gap: bool) -> bytes:
    if len(data) <= PART_BYTES and not has_gap:
        return bytes(data)
    # From the start of a line, since half of a secret would not be recognised.
    part = bytes(data[-PART_BYTES:])
    return GAP + part[part.find(b"\n", 0, AFTER_ERROR_BYTES) + 1 :]


def _job_log(api: ForgeApi, job: str) -> str | None:
    """None if it has expired or was never written, as for a check run that a job added to its workflow's."""
    path = f"repos/{api.repo}/actions/jobs/{segment(job)}/logs"
    reply = api.request("GET", path, accept=(302, 404, 410))
    if reply.status in (404, 410):
        return None
    try:
        kept = bounded(api.download(reply.headers["Location"], f"github: the log of job {job}"))
    except RemoteError as error:
        if error.status == 404:
            return None
        raise
    return NOISE.sub("", kept.decode(errors="replace"))


def _report(api: ForgeApi, node_id: str) -> str:
    """A check run's title, summary and text, and its annotations on lines of the code."""
    try:
        run = api.query(queries.CHECK_OUTPUT, may_lack=["node"], id=node_id)["node"]
    except Forbidden:
        return ""
    if run is None:
        return ""
    annotations = map(_annotation, dig(run, "annotations", "nodes") or ())
    return "\n".join(filter(None, (run["title"], run["summary"], *annotations, run["text"])))[:PART_BYTES]


def _annotation(annotation: Json) -> str:
    mark = ERROR_MARK.decode() if annotation["annotationLevel"] == "FAILURE" else ""
    return f"{mark}{annotation['path']}:{dig(annotation, 'location', 'start', 'line')}: {annotation['message']}"
