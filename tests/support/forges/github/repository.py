"""What the stand-in for GitHub remembers of one repository, and the rules by which it merges.

Records use GraphQL's names and values. Commits are only ids with parents.
"""

import hashlib
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count

PASSING = ("SUCCESS", "NEUTRAL", "SKIPPED")


@dataclass
class Rules:
    """Of the branch `main`."""

    ruleset_checks: tuple[str, ...] = ()
    classic_checks: tuple[str, ...] = ()
    approvals: int = 0
    up_to_date: bool = False
    resolved_threads: bool = False
    queue: bool = False


@dataclass
class Suite:
    """The check runs of one App, or the jobs of one workflow run, on one commit."""

    id: int
    commit: str
    workflow: str | None  # None: it is another App's.
    event: str
    updated_at: str
    attempts: list[dict] = field(default_factory=list)
    own_result: str | None = None  # A conclusion or IN_PROGRESS, where the jobs don't tell it.

    @property
    def latest(self):
        return list({attempt["name"]: attempt for attempt in self.attempts}.values())

    @property
    def result(self):
        results = {attempt["result"] for attempt in self.latest}
        worst = (each for each in ("IN_PROGRESS", "FAILURE", "CANCELLED", "SUCCESS", "SKIPPED") if each in results)
        return self.own_result or next(worst, "QUEUED")


@dataclass
class Pull:
    number: int
    branch: str
    base: str
    head: str
    title: str = "A change"
    body: str = ""
    is_draft: bool = False
    is_from_fork: bool = False
    state: str = "OPEN"
    merge_commit: str | None = None
    has_conflict: bool = False
    is_queued: bool = False
    unsettled_reads: float = 0  # For so many more reads, GitHub has not worked out the merge state.
    comments: list[dict] = field(default_factory=list)
    reviews: list[dict] = field(default_factory=list)
    threads: list[dict] = field(default_factory=list)
    timeline: list[dict] = field(default_factory=list)


class Repository:
    def __init__(self):
        self._ids = count(1000)
        self.parents, self.branches, self.pulls, self.rules = {}, {}, {}, Rules()
        self.suites, self.statuses, self.merges = [], {}, []
        self.roles = {"owner": "admin", "reviewer": "write", "bot": "write", "outsider": "read"}
        self.branches["main"] = self.commit()

    def new_id(self):
        return next(self._ids)

    def now(self):
        """A second passes between any two events."""
        return datetime.fromtimestamp(1_780_000_000 + self.new_id(), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def commit(self, *parents):
        commit = hashlib.sha1(str(self.new_id()).encode()).hexdigest()
        self.parents[commit] = parents
        return commit

    def contains(self, commit, ancestor):
        return commit == ancestor or any(self.contains(parent, ancestor) for parent in self.parents[commit])

    def push(self, branch, start="main"):
        self.branches[branch] = self.commit(self.branches.get(branch) or self.branches[start])
        for pull in self.pulls.values():
            if (pull.branch, pull.state, pull.is_from_fork) == (branch, "OPEN", False):
                pull.head, pull.is_queued = self.branches[branch], False
                pull.timeline.append({"__typename": "PullRequestCommit"})
        return self.branches[branch]

    def open(self, branch, base, head=None, **fields):
        number = len(self.pulls) + 1
        self.pulls[number] = Pull(number, branch, base, head or self.branches[branch], **fields)
        return self.pulls[number]

    def merge(self, pull, **how):
        pull.merge_commit = self.branches[pull.base] = self.commit(self.branches[pull.base], pull.head)
        pull.state, pull.is_queued = "MERGED", False
        self.merges.append(how)

    def enqueue(self, pull):
        pull.is_queued = True
        pull.timeline.append({"__typename": "AddedToMergeQueueEvent"})

    def dequeue(self, pull, reason):
        pull.is_queued = False
        pull.timeline.append({"__typename": "RemovedFromMergeQueueEvent", "reason": reason})

    # CI

    def new_suite(self, commit, workflow="CI", event="pull_request", result=None):
        self.suites.append(Suite(self.new_id(), commit, workflow, event, self.now(), own_result=result))
        return self.suites[-1]

    def suites_of(self, commit):
        return [suite for suite in self.suites if suite.commit == commit]

    def report(self, suite, name, result, log=None, **output):
        suite.attempts.append({"id": self.new_id(), "name": name, "result": result, "log": log, "output": output})
        suite.updated_at = self.now()

    def attempt(self, attempt_id):
        return next((each for suite in self.suites for each in suite.attempts if each["id"] == attempt_id), None)

    def set_status(self, commit, context, state, description=None):
        status = {"id": f"SC_{self.new_id()}", "context": context, "state": state, "description": description}
        self.statuses.setdefault(commit, {})[context] = status | {"targetUrl": None}

    # Reviews and comments

    def written(self, user, body, **fields):
        number, now = self.new_id(), self.now()
        author = user and {"__typename": "Bot" if user.endswith("-bot") else "User", "login": user}
        times = dict.fromkeys(("createdAt", "updatedAt", "submittedAt", "publishedAt"), now)
        ids = {"id": f"C_{number}", "fullDatabaseId": str(number)}
        return ids | times | {"author": author, "body": body, "isMinimized": False} | fields

    def comment(self, pull, user, body):
        pull.comments.append(self.written(user, body))
        return pull.comments[-1]

    def review(self, pull, user, state, body=""):
        unsent = {"submittedAt": None} if state == "PENDING" else {}
        pull.reviews.append(self.written(user, body, state=state, commit={"oid": pull.head}, **unsent))
        return pull.reviews[-1]

    def start_thread(self, pull, user, body, review_state="COMMENTED"):
        place = {"path": "notes.txt", "line": 2, "originalLine": 2}
        pull.threads.append({"id": f"T_{self.new_id()}", "isResolved": False, "comments": []} | place)
        self.reply(pull, pull.threads[-1], user, body, review_state)
        return pull.threads[-1]

    def reply(self, pull, thread, user, body, review_state="COMMENTED"):
        """Each comment on a line belongs to a review."""
        state = {"state": "PENDING", "publishedAt": None} if review_state == "PENDING" else {"state": "SUBMITTED"}
        review = self.review(pull, user, review_state)
        thread["comments"].append(self.written(user, body, pullRequestReview=review, **state))
        return thread["comments"][-1]

    # Rules

    def rules_of(self, branch):
        return self.rules if branch == "main" else Rules()

    def review_decision(self, pull):
        if not (needed := self.rules_of(pull.base).approvals):
            return None
        verdicts = {
            review["author"]["login"]: review["state"]
            for review in pull.reviews
            if review["state"] not in ("COMMENTED", "PENDING")
            and self.roles.get(review["author"]["login"]) in ("admin", "write")
        }
        if "CHANGES_REQUESTED" in verdicts.values():
            return "CHANGES_REQUESTED"
        return "APPROVED" if list(verdicts.values()).count("APPROVED") >= needed else "REVIEW_REQUIRED"

    def merge_state(self, pull):
        rules = self.rules_of(pull.base)
        results = [(each["name"], each["result"]) for suite in self.suites_of(pull.head) for each in suite.latest]
        results += [(name, status["state"]) for name, status in self.statuses.get(pull.head, {}).items()]
        not_passed = {name for name, result in results if result not in PASSING}
        passed = {name for name, _ in results} - not_passed
        if pull.state != "OPEN":
            return "UNKNOWN"
        if pull.has_conflict:
            return "DIRTY"
        if rules.up_to_date and not self.contains(pull.head, self.branches[pull.base]):
            return "BEHIND"
        lacks_checks = not passed.issuperset(rules.ruleset_checks + rules.classic_checks)
        has_open_thread = rules.resolved_threads and not all(thread["isResolved"] for thread in pull.threads)
        if lacks_checks or has_open_thread or self.review_decision(pull) not in (None, "APPROVED"):
            return "BLOCKED"
        return "UNSTABLE" if not_passed else "CLEAN"

    def objection(self, pull, head, bypass=False):
        """Why it can't be merged or queued, or None."""
        state = self.merge_state(pull)
        if pull.state != "OPEN" or pull.is_draft or state == "DIRTY":
            return "Pull Request is not mergeable"
        if head not in (None, pull.head):
            return "Head branch was modified. Review and try the merge again."
        if state in ("BLOCKED", "BEHIND") and not (bypass and self.roles["bot"] == "admin"):
            return "Repository rule violations found"
        return None
