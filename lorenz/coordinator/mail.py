"""Messages for an issue's agent. Each goes to its live runs, or else waits for the next one."""

from lorenz.coordinator.draft import Draft
from lorenz.coordinator.orders import send_orders
from lorenz.coordinator.state import Run, State
from lorenz.model.issue import Comment, Issue
from lorenz.model.messages import IssueMessage

MAX_MESSAGE_BYTES = 64 << 10
MAX_WAITING_BYTES = 256 << 10
SHORTENED = "\n[message shortened for live delivery; read it whole in the tracker]\n"


def has_room(state: State, issue: Issue, text: str) -> bool:
    queues = [run.inbox for run in _listeners(state, issue)] or [state.books.mail.get(issue.id, ())]
    waiting = max(sum(len(said.text.encode()) for said in queue) for queue in queues)
    return waiting + min(len(text.encode()), MAX_MESSAGE_BYTES) <= MAX_WAITING_BYTES


def post(draft: Draft, issue: Issue, message: Comment, only_to: Run | None = None) -> list[Run]:
    """Returns the runs that it went to."""
    books = draft.books
    draft.change_totals(said=books.totals.said + 1)
    said = IssueMessage(books.totals.said, message.at, message.author, _shortened(message.text))
    draft.log("message_queued", f"{issue.identifier} {said.author}: {draft.redact(said.text)[:200]}", issue.id)
    runs = [books.runs[only_to.id]] if only_to else _listeners(draft.state, issue)
    for run in runs:
        draft.change_run(run, inbox=(*run.inbox, said))
        send_orders(draft, run.id)
    if not runs:
        books.mail[issue.id] = (*books.mail.get(issue.id, ()), said)
    return runs


def _listeners(state: State, issue: Issue) -> list[Run]:
    return [run for run in state.runs_of(issue.id) if run.stop is None]


def _shortened(text: str) -> str:
    if len(data := text.encode()) <= MAX_MESSAGE_BYTES:
        return text
    half = (MAX_MESSAGE_BYTES - len(SHORTENED)) // 2
    return data[:half].decode(errors="ignore") + SHORTENED + data[-half:].decode(errors="ignore")
