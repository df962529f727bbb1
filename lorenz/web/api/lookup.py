"""Finding the issue that a person named: with the Coordinator, in the ledger, or in the tracker."""

import secrets

from lorenz.ledger.events import find_issue_id, recent_identifiers
from lorenz.model.issue import Issue
from lorenz.model.messages import TRACKER, Fetch, Fetched
from lorenz.model.operator import Find, Found
from lorenz.web.api.route import TRACKER_SECONDS, Route
from lorenz.web.handler import Refusal
from lorenz.web.peers import Unanswered
from lorenz.web.views.why import suggestion

FRESH_READ_SECONDS = 2  # When there is an older read to fall back on.
MAX_NAME_LENGTH = 500


class Absent(Refusal):
    """The tracker did not give the issue. `last_read` is the Coordinator's copy, if it has one."""

    last_read: Issue | None = None


class IssueRoute(Route):
    async def find(self, name: str) -> Found:
        if len(name) > MAX_NAME_LENGTH:
            raise Refusal(400, "invalid_issue", f"An issue's name has at most {MAX_NAME_LENGTH} characters")
        found = await self.ask(Find(name.strip()), Found)
        self.redactor = self.context.redactor(*found.secrets)  # A reload may have brought new ones.
        return found

    async def recorded_id(self, name: str) -> str | None:
        """Costs the tracker no request."""
        known = (await self.find(name)).issue
        return known.id if known else await self.from_ledger(find_issue_id, name.strip())

    async def issue_id(self, name: str) -> str:
        return await self.recorded_id(name) or (await self.issue(name)).id

    async def issue(self, name: str) -> Issue:
        """The tracker's, or failing that the Coordinator's."""
        try:
            return await self.fetch(name)
        except Absent as absence:
            if absence.last_read is None:
                raise
            return absence.last_read

    async def fetch(self, name: str) -> Issue:
        """Raises Absent."""
        found = await self.find(name := name.strip())
        issue_id = found.issue.id if found.issue else await self.from_ledger(find_issue_id, name)
        fetch = Fetch(secrets.token_hex(8), found.tracker, (issue_id or name,))
        seconds = FRESH_READ_SECONDS if found.issue else TRACKER_SECONDS
        try:
            fetched = await self.peers.ask(TRACKER, fetch, Fetched, seconds)
        except Unanswered:
            fetched = Fetched(fetch.id, error="it did not answer in time")
        if fetched.listing.issues:
            return fetched.listing.issues[0]
        if fetched.error:
            absence = Absent(503, "tracker_unavailable", f"The tracker could not be asked for {name}: {fetched.error}")
        elif faults := fetched.listing.unreadable.values():
            absence = Absent(409, "issue_malformed", f"{name} can't be read: {'; '.join(faults)}")
        else:
            known = () if issue_id else {*found.identifiers, *await self.from_ledger(recent_identifiers)}
            hint = suggestion(name, sorted(known))
            absence = Absent(
                404, "issue_not_found", f"The tracker has no issue {name} for this workflow. {hint}".strip()
            )
        absence.message, absence.last_read = self.redact(absence.message), found.issue
        raise absence
