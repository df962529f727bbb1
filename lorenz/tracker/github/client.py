"""The `github` tracker: the labelled issues of one repository."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any

from lorenz.model.issue import state_key
from lorenz.remote.checks import run_checks
from lorenz.remote.errors import acknowledgement, after_creation, best_effort
from lorenz.remote.github import PAGE_SIZE, Api
from lorenz.remote.http import segment
from lorenz.remote.paging import listing_of
from lorenz.remote.signature import HIDDEN, as_listed, is_signed, sign, user_name
from lorenz.sdk import (
    Blocker,
    Comment,
    Finding,
    Issue,
    Listing,
    NewComments,
    NewIssue,
    TrackerClient,
    TrackerError,
    TrackerSettings,
)
from lorenz.tracker.github import records
from lorenz.tracker.github.records import STATUS, CommentRecord, Record, issue_number, state_of, to_comment, to_record
from lorenz.tracker.issues import clean_labels, is_inherited, spelt, workflow_states
from lorenz.workflow.errors import nearest

MAX_LABEL_LENGTH = 50


class GitHubClient(TrackerClient):
    def __init__(self, settings: TrackerSettings) -> None:
        super().__init__(settings)
        self.api, self.label = Api(settings), settings.options["label"]
        self._open_pages = 1
        self._login: str | None = None
        self._blockers: dict[int, tuple[object, tuple[Blocker, ...]]] = {}

    def by_states(self, states: Sequence[str]) -> Listing:
        wanted = set(map(state_key, states))
        found = self._labelled("all" if any(map(self.settings.is_terminal, states)) else "open") if states else []
        return self.listing(found, lambda record: state_key(state_of(record, self.settings)) in wanted)

    def by_ids(self, ids: Sequence[str]) -> Listing:
        def counts(record: Record) -> bool:  # A finished issue needs no label for its workspace to go.
            is_labelled = self.label.lower() in clean_labels(record.label_names)
            return is_labelled or self.settings.is_terminal(state_of(record, self.settings))

        listing = self.listing(self.look_up(ids), counts)
        faults = {name: listing.unreadable.get(str(issue_number(name))) for name in ids}
        return Listing(listing.issues, {name: fault for name, fault in faults.items() if fault})

    def look_up(self, names: Sequence[str]) -> list[Any]:
        """From the list of open issues if that takes fewer requests. What it lacks is asked for by number."""
        numbers = list(dict.fromkeys(filter(None, map(issue_number, names))))
        listed = self._labelled("open") if len(numbers) > self._open_pages else []
        known = {raw.get("number"): raw for raw in listed if isinstance(raw, dict)}
        found = [known.get(number) or self._issue_or_none(number) for number in numbers]
        if None in found:
            # GitHub says "not found" or "moved" of every issue when the repository is hidden or renamed.
            self._first_page()
        return [raw for raw in found if raw]

    def listing(self, found: Iterable[Any], counts: Callable[[Record], bool] = lambda _: True) -> Listing:
        def read(raw: Any) -> Issue | None:
            if isinstance(raw, dict) and "pull_request" in raw:
                return None
            return self.issue(record) if counts(record := to_record(raw)) else None

        return listing_of(found, lambda raw: raw.get("number"), read)

    def issue(self, record: Record) -> Issue:
        return records.to_issue(record, self.settings, self.assignee(), self._blockers_of(record))

    def read(self, number: int) -> Any:
        raw = self._issue_or_none(number)
        if raw is None or "pull_request" in raw:
            self._first_page()
            raise TrackerError(f"GH-{number} {'is a pull request' if raw else 'was not found'} in {self.api.repo}")
        return raw

    def is_pull_request(self, number: int) -> bool:
        return "pull_request" in (self._issue_or_none(number) or {})

    def move(self, issue_id: str, state: str) -> None:
        """Labels go on and off one by one: replacing the set would undo what someone adds meanwhile."""
        if not (number := issue_number(issue_id)):
            raise TrackerError(f"{issue_id} is not an issue's number, such as GH-12 or 12")
        record, settings, path = to_record(self.read(number)), self.settings, f"issues/{number}"
        status = spelt(state, settings)
        closes, reason = settings.is_terminal(status), records.REASONS.get(state_key(status), "completed")
        # GitHub ignores a new reason for an issue that is closed already.
        shown = records.closed_state(reason if record.state == "open" else record.state_reason, settings)
        # Where closing says it all there is no label, so that reopening the issue is enough to run it again.
        label = None if closes and shown == status else f"{STATUS}{status}"
        kept = [old for old, name in record.statuses.items() if label and state_key(name) == state_key(status)]
        if label and not kept:
            self.api.write("POST", f"{path}/labels", {"labels": [label]})
        if closes:
            self.api.write("PATCH", path, {"state": "closed", "state_reason": reason})
        for old in record.statuses.keys() - kept:
            self.api.write("DELETE", f"{path}/labels/{segment(old)}", accept=(404,))
        if not closes and record.state != "open":
            self.api.write("PATCH", path, {"state": "open"})

    def create(self, title: str, markdown: str, labels: Sequence[str], assignees: Sequence[str]) -> Any:
        fields = {"title": title, "body": markdown, "labels": labels, "assignees": assignees}
        return self.api.write("POST", "issues", fields)

    def create_issue(self, new: NewIssue, made: Callable[[str, str], None]) -> None:
        parent = to_record(self.read(int(new.parent.id)))
        labels = [label for label in parent.label_names if is_inherited(label) and label not in parent.statuses]
        raw = self.create(new.title, new.body, labels, [user.login for user in parent.assignees or ()])
        number, identifier = names_of_new(raw)
        made(number, identifier)
        with best_effort(f"making {identifier} a sub-issue of {new.parent.identifier}"):
            self.api.write("POST", f"issues/{parent.number}/sub_issues", {"sub_issue_id": raw.get("id")})
        for blocker in new.blockers:
            with best_effort(f"marking {identifier} as blocked by GH-{blocker}"):
                link = {"issue_id": self.read(int(blocker)).get("id")}
                self.api.write("POST", f"issues/{number}/dependencies/blocked_by", link)
        with after_creation(identifier):
            part = self.issue(to_record(raw))
            if self.label.lower() not in part.labels or not part.assigned_to_worker:
                raise TrackerError(
                    "GitHub dropped its labels or assignees, as it does for a token without push access, so it won't "
                    f"run. A person must give it those of {new.parent.identifier}."
                )

    def comments(self, number: int) -> list[CommentRecord]:
        return list(map(to_comment, self.api.get_all(f"issues/{number}/comments")))

    def comment(self, issue_id: str, markdown: str) -> bool:
        self.api.write("POST", f"issues/{int(issue_id)}/comments", {"body": sign(markdown, HIDDEN)})
        return True

    def new_comments(self, issue_id: str, cursor: str) -> NewComments:
        """A cursor is the id of the last comment seen, or at first the issue's last change and count of comments."""
        comments = self.comments(int(issue_id))
        if cursor.isdecimal():
            last = int(cursor)
        else:
            time, count = cursor.split()
            start = datetime.fromisoformat(time), int(count)  # Times are whole seconds; the count breaks ties.
            last = max((c.id for place, c in enumerate(comments, 1) if (c.created_at, place) <= start), default=0)
        heard = (
            Comment(comment.at, user_name(comment.author), comment.body)
            for comment in comments
            if comment.id > last and comment.by_collaborator and comment.user and not comment.by_bot
            if comment.body and not is_signed(comment.body)
        )
        return NewComments(tuple(heard), str(max([last, *(comment.id for comment in comments)])))

    def all_comments(self, issue_id: str) -> Sequence[Comment]:
        return [
            as_listed(comment.at, comment.author, comment.body, not (comment.by_collaborator or comment.by_bot))
            for comment in self.comments(int(issue_id))
            if comment.body
        ]

    def assignee(self) -> str | None:
        name = (self.settings.assignee or "").strip().removeprefix("@")
        if name.lower() != "me":
            return name or None
        self._login = self._login or str(self.api.request("GET", "user").data["login"])
        return self._login

    def check(self) -> Sequence[Finding]:
        return run_checks(credential=self._check_credential, scope=self._check_scope, states=self._check_states)

    def _check_credential(self) -> str:
        reply = self.api.request("GET", "user", accept=(403,))  # An app's token is valid, and has no user.
        return f"signed in to GitHub as {reply.data.get('login')}" if reply.status == 200 else "GitHub knows the token"

    def _check_scope(self) -> Finding | str:
        if not self._first_page(labels=self.label, state="all"):
            return Finding("scope", "warning", f"no issue of {self.api.repo} has the label {self.label} yet")
        return f"{self.api.repo} has issues with the label {self.label}"

    def _check_states(self) -> Finding | str:
        """Any name can be a state, since its label is made at first use. What can go wrong is its spelling."""
        known = workflow_states(self.settings)
        if long := [state for state in known if len(STATUS + state) > MAX_LABEL_LENGTH]:
            return Finding("states", "error", f"{STATUS}{long[0]} is over a label's {MAX_LABEL_LENGTH} characters")
        in_use = {state_key(issue.state) for issue in self.listing(self._labelled("open")).issues}
        for state in known:
            if state_key(state) not in in_use and (near := nearest(state, in_use - set(map(state_key, known)))):
                return Finding(
                    "states", "warning", f'the workflow has "{state}", but issues are labelled {STATUS}{near}'
                )
        return f"each state is a {STATUS} label, which GitHub makes at its first use"

    def _labelled(self, state: str) -> list[Any]:
        found = self.api.get_all("issues", labels=self.label, state=state, sort="created", direction="asc")
        if state == "open":
            self._open_pages = len(found) // PAGE_SIZE + 1
        return found

    def _first_page(self, **filters: Any) -> list[Any]:
        found = self.api.get("issues", per_page=1, **filters).data
        if not isinstance(found, list):
            raise TrackerError("GitHub's reply has no list of issues. Check tracker.endpoint.")
        return found

    def _issue_or_none(self, number: int) -> Any:
        """None: never there, deleted or transferred."""
        reply = self.api.get(f"issues/{number}", accept=(301, 404, 410))
        if reply.status == 301:
            return None
        if reply.status == 410 and "disabled" in reply.text:
            raise TrackerError(f"github api status 410: issues are turned off in {self.api.repo}. Turn them on.")
        if not isinstance(reply.data, dict) or (reply.status == 200 and reply.data.get("number") != number):
            raise TrackerError(
                f"github api status {reply.status}: the reply is not GH-{number}. Check tracker.endpoint."
            )
        return reply.data if reply.status == 200 else None

    def _blockers_of(self, record: Record) -> tuple[Blocker, ...]:
        """They are asked for again only when the issue or its count of open dependencies has changed."""
        summary = record.issue_dependencies_summary
        if not summary or not summary.blocked_by:
            self._blockers.pop(record.number, None)
            return ()
        version, blockers = self._blockers.get(record.number, (None, ()))
        if version != (record.updated_at, summary):
            found = list(map(to_record, self.api.get_all(f"issues/{record.number}/dependencies/blocked_by")))
            hidden = summary.blocked_by - sum(other.state == "open" for other in found)
            blockers = tuple(records.to_blocker(other, self.settings) for other in found)
            blockers += (Blocker(identifier="an issue that this token can't see", state="Open"),) * hidden
            self._blockers[record.number] = (record.updated_at, summary), blockers
        return blockers


def names_of_new(raw: Any) -> tuple[str, str]:
    """The id and identifier in the reply to a creation."""
    with acknowledgement():
        return str(raw["number"]), f"GH-{raw['number']}"
