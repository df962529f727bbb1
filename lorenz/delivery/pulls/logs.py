"""The log of a failed check: an excerpt for the agent's message, and the whole for its tool."""

import re

from lorenz.delivery.errors import printable
from lorenz.ledger.check_logs import save_log
from lorenz.model.forge import ForgeCheck
from lorenz.model.forge_requests import Excerpt
from lorenz.remote.recent import Recent
from lorenz.sdk import Forge, ForgeError
from lorenz.workflow.redaction import Redactor

MAX_LOG = 8 << 20  # Characters, from its end.
MAX_EXCERPT = 6000
MAX_LINE = 400
LINES_BEFORE = 15
REMEMBERED = 200

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f]")
_TIMESTAMP = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ?", re.MULTILINE)
_RUNNER_S_ERROR = re.compile(r"##\[error\]|ERROR: Job failed|.{0,4}Failure - ")
_STEP = re.compile(r"##\[group\]Run |\$ ")
_ERROR = re.compile(
    r"\b(?:FAIL(?:ED|URES?)?|ERRORS?|Traceback|panic(?:ked)?|\w*(?:Error|Exception):|error(?:\[\w+\]| \w+)?:)(?!\w)"
    r"|^not ok |npm ERR!"
)


class Logs:
    """A cache of excerpts, since each poll sees a failed check again while its round waits for the other checks."""

    def __init__(self) -> None:
        self._read = Recent[Excerpt](REMEMBERED)

    def excerpt(self, forge: Forge, redactor: Redactor, state_folder: str, issue_id: str, check: ForgeCheck) -> Excerpt:
        if known := self._read.get(key := f"{issue_id} {check.id}"):
            return known
        try:
            log = redactor.text(plain(forge.log(check) or ""))[-MAX_LOG:]
        except ForgeError as error:
            return Excerpt(printable(redactor.text(f"Its log could not be read: {error}")))
        found = Excerpt(around_first_error(log), save_log(state_folder, issue_id, check.id, log) if log else None)
        self._read.keep(key, found)
        return found


def plain(log: str) -> str:
    """The log without times and colours. A colour code in the middle of a secret would hide it from the Redactor."""
    lines = _TIMESTAMP.sub("", log).replace("\r\n", "\n").replace("\r", "\n")
    return _ESCAPES.sub("", lines).encode(errors="replace").decode().strip()


def around_first_error(log: str) -> str:
    """The failed step's first error and its end. A log's own end is often only the runner's clean-up."""
    lines = [line if len(line) <= MAX_LINE else f"{line[:MAX_LINE]}…" for line in log.split("\n")]
    end = next((index + 1 for index, line in enumerate(lines) if _RUNNER_S_ERROR.match(line)), len(lines))
    step = max((index for index in range(end) if _STEP.match(lines[index])), default=0)
    first = next((index for index in range(step, end) if _ERROR.search(lines[index])), end)
    is_in_the_end = sum(len(line) + 1 for line in lines[first:end]) < MAX_EXCERPT // 2
    text = "\n".join(lines[step if is_in_the_end else max(step, first - LINES_BEFORE) : end])
    if is_in_the_end or len(text) <= MAX_EXCERPT:
        return text[-MAX_EXCERPT:]
    before = "\n".join(lines[max(step, first - LINES_BEFORE) : first])[-MAX_EXCERPT // 6 :]
    after = "\n".join(lines[first:end])
    return f"{before}\n{after[: MAX_EXCERPT // 2]}\n[…]\n{after[MAX_EXCERPT // 2 :][-MAX_EXCERPT // 3 :]}"
