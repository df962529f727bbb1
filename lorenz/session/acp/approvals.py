"""Where permission requests are answered: at once by the policy, or later by a person."""

import itertools
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from lorenz.model.json_values import Json, dig, text_at
from lorenz.model.runs import Approval
from lorenz.model.settings import Approvals
from lorenz.model.time import now_ms
from lorenz.session.acp.permissions import choose_option, choose_refusal
from lorenz.session.acp.policy import Request, judge, read_request
from lorenz.session.acp.updates import Turn
from lorenz.session.transcript import Transcript

MAX_WAITING = 32
DENIAL_CHARACTERS = 4000


@dataclass(frozen=True)
class _Case:
    """One permission request, and the answer to come."""

    params: Any
    turn: Turn | None
    request: Request
    reply: Future[Json] = field(default_factory=Future)
    opened_at: float = field(default_factory=time.monotonic)


class ApprovalQueue:
    """A run's permission requests that wait for a person. It is thread-safe, and no method blocks."""

    def __init__(
        self, rules: Approvals, transcript: Transcript, run_id: str = "", on_change: Callable[[], None] = lambda: None
    ) -> None:
        self._rules = rules
        self._transcript = transcript
        self._on_change = on_change
        self._ids = (f"{run_id}.{number}" for number in itertools.count(1))
        self._waiting: dict[Approval, _Case] = {}
        self._lock = threading.Lock()

    @property
    def waiting(self) -> tuple[Approval, ...]:
        with self._lock:
            return tuple(self._waiting)

    def submit(
        self, params: Any, turn: Turn | None, held: str | None = None, unseen: str | None = None
    ) -> Future[Json]:
        """`held`: why a person must decide, even if no rule asks for one. `unseen`: why no rule could judge it."""
        case = _Case(params, turn, read_request(dig(params, "toolCall")))
        verdict, grant = judge(self._rules, case.request, held), choose_option(params)
        if verdict.action == "deny":
            self._deny(case, verdict.rule)
        elif unseen and self._rules.has_rules:
            self._deny(case, unseen)
        elif grant is None or (turn and turn.cancelled):
            self._close(case, "approval_required", None)
        elif verdict.action == "grant":
            self._close(case, "approval_auto_approved", grant)
        elif len(self.waiting) >= MAX_WAITING:
            self._deny(case, f"{MAX_WAITING} requests are already waiting")
        else:
            self._hold(case, verdict.rule)
        return case.reply

    def answer(self, answers: Mapping[str, bool]) -> None:
        for approval, case in self._take(lambda approval, _: approval.id in answers):
            if answers[approval.id]:
                self._close(case, "approval_granted", choose_option(case.params), id=approval.id, answeredBy="person")
            else:
                self._deny(case, "a person said no", id=approval.id, answeredBy="person")

    def expire(self) -> None:
        timeout_ms, now = self._rules.timeout_ms, time.monotonic()
        for approval, case in self._take(lambda _, case: (now - case.opened_at) * 1000 >= timeout_ms):
            self._deny(case, f"nobody answered within {timeout_ms}ms (approvals.timeout_ms)", id=approval.id)

    def cancel(self, reason: str, call_id: str | None = None) -> None:
        """Cancel all requests that wait, or only those about one tool call."""
        taken = self._take(lambda _, case: call_id in (None, text_at(case.params, "toolCall", "toolCallId")))
        for approval, case in taken:
            self._close(case, "approval_cancelled", None, id=approval.id, reason=reason)

    def _hold(self, case: _Case, rule: str) -> None:
        kind, title, command = map(self._shown, case.request)
        approval = Approval(id=next(self._ids), kind=kind, title=title, command=command, asked_at=now_ms(), rule=rule)
        line = {"request": case.params, "selected": None, "id": approval.id, "reason": rule}
        self._transcript.record("approval_required", line)
        with self._lock:
            self._waiting[approval] = case
        self._on_change()

    def _take(self, is_due: Callable[[Approval, _Case], bool]) -> list[tuple[Approval, _Case]]:
        with self._lock:
            taken = [each for each in self._waiting.items() if is_due(*each)]
            for approval, _ in taken:
                del self._waiting[approval]
        if taken:
            self._on_change()
        return taken

    def _deny(self, case: _Case, reason: str, **details: str) -> None:
        if case.turn:
            asked = self._transcript.one_line(spelt_out(case.request.command or case.request.title), DENIAL_CHARACTERS)
            case.turn.denial = f"{asked} ({reason})"
        self._close(case, "approval_denied", choose_refusal(case.params), reason=reason, **details)

    def _close(self, case: _Case, kind: str, option: Json | None, **details: str) -> None:
        self._transcript.record(kind, {"request": case.params, "selected": option, **details})
        outcome = {"outcome": "selected", "optionId": option["optionId"]} if option else {"outcome": "cancelled"}
        case.reply.set_result({"outcome": outcome})

    def _shown(self, text: str) -> str:
        """Only known secrets are masked: a pattern would hide code, as in `TOKEN=$(rm -rf ~)`."""
        masked = "\n".join(map(self._transcript.redactor.code, text.split("\n")))
        return " ".join(spelt_out(masked).split())  # Many blanks could push the rest out of sight.


def spelt_out(command: str) -> str:
    """Whoever approves must see each line break, which separates commands, and whatever would hide a part."""
    lines = command.strip().replace("\n", " ⏎ ")
    return "".join(each if each.isprintable() or each == "\t" else ascii(each)[1:-1] for each in lines)
