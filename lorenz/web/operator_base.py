"""What the operator's routes share: finding the issue that a person named, and asking about it."""

import asyncio
import secrets
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import msgspec

from actors.wire import Message
from lorenz.ledger.events import find_issue_id, recent_identifiers
from lorenz.ledger.schema import LedgerError
from lorenz.model.issue import Issue
from lorenz.model.messages import COORDINATOR, TRACKER, Fetch, Fetched
from lorenz.model.operator import Find, Found
from lorenz.web.api import Control
from lorenz.web.handler import Refusal
from lorenz.web.operator_why import suggestion
from lorenz.web.peers import SNAPSHOT_SECONDS, Answer, Unanswered
from lorenz.workflow.redaction import Redactor

FRESH_READ_SECONDS = 2  # When there is an older read to fall back on.
TRACKER_SECONDS = 10
MAX_NAME_LENGTH = 500

T = TypeVar("T")


class Lookup(NamedTuple):
    issue: Issue | None  # The tracker's, or failing that the Coordinator's.
    absence: Refusal | None = None  # Why the tracker gave none.


class OperatorRoute(Control):
    found: Found | None = None

    @property
    def redactor(self) -> Redactor:
        """A reload may have brought secrets that this process did not start with."""
        boot = self.context.boot
        return Redactor((*boot.workflow.secrets, boot.lock.control_token, *(self.found.secrets if self.found else ())))

    async def ask(self, message: Message, expected: type[Answer], service: str = COORDINATOR) -> Answer:
        try:
            seconds = SNAPSHOT_SECONDS if service == COORDINATOR else TRACKER_SECONDS
            return await self.context.peers.ask(service, message, expected, seconds)
        except Unanswered as silence:
            caution = ". It may yet act on this" if self.request.method == "POST" else ""
            raise Refusal(503, "orchestrator_unavailable", f"{silence}{caution}; see `lorenz ps`") from None

    async def from_ledger(self, read: Callable[..., T], *arguments: Any) -> T:
        try:
            return await asyncio.to_thread(read, self.context.boot.ledger, *arguments)
        except LedgerError as error:
            raise Refusal(503, "ledger_unavailable", str(error)) from None

    def request_as(self, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(self.body().strip() or b"{}", type=shape)
        except ValueError as error:
            raise Refusal(400, "invalid_body", f"The body is not the JSON that this route takes: {error}") from None

    async def find(self, name: str = "") -> Found:
        if len(name) > MAX_NAME_LENGTH:
            raise Refusal(400, "invalid_issue", f"An issue's name has at most {MAX_NAME_LENGTH} characters")
        self.found = await self.ask(Find(name.strip()), Found)
        return self.found

    async def look_up(self, name: str) -> Lookup:
        found = await self.find(name := name.strip())
        issue_id = found.issue.id if found.issue else await self.from_ledger(find_issue_id, name)
        fetch = Fetch(secrets.token_hex(8), found.tracker, (issue_id or name,))
        try:
            seconds = FRESH_READ_SECONDS if found.issue else TRACKER_SECONDS
            fetched = await self.context.peers.ask(TRACKER, fetch, Fetched, seconds)
        except Unanswered:
            fetched = Fetched(fetch.id, error="it did not answer in time")
        if fetched.listing.issues:
            return Lookup(fetched.listing.issues[0])
        if fetched.error:
            absence = Refusal(503, "tracker_unavailable", f"The tracker could not be asked for {name}: {fetched.error}")
        elif faults := fetched.listing.unreadable.values():
            absence = Refusal(409, "issue_malformed", f"{name} can't be read: {'; '.join(faults)}")
        else:
            absence = Refusal(404, "issue_not_found", f"The tracker has no issue {name}.")
            known = {*found.identifiers, *await self.from_ledger(recent_identifiers)}
            if not issue_id and (hint := suggestion(name, sorted(known))):
                absence.envelope["message"] += f" {hint}"
        absence.envelope["message"] = self.redactor.text(absence.envelope["message"])
        return Lookup(found.issue, absence)

    async def issue(self, name: str) -> Issue:
        issue, absence = await self.look_up(name)
        if issue is None:
            assert absence
            raise absence
        return issue

    async def issue_id(self, name: str) -> str:
        """For what is on record, so the tracker is asked last."""
        if known := (await self.find(name)).issue:
            return known.id
        return await self.from_ledger(find_issue_id, name.strip()) or (await self.issue(name)).id
