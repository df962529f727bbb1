"""GitHub for the shared suite. Its checks are jobs of one Actions workflow, and its rules are a ruleset."""

import pytest

from lorenz.forges.github.reader import SIGNS_PAGE
from lorenz.remote import github as api
from tests.support.forges.github.repository import Rules
from tests.support.forges.github.server import GRAPHQL, REST, GitHubServer
from tests.support.forges.protocol import FAULTS, Backend

RESULTS = {
    "pending": "IN_PROGRESS",
    "passed": "SUCCESS",
    "failed": "FAILURE",
    "cancelled": "CANCELLED",
    "skipped": "SKIPPED",
}


class GitHub(Backend):
    name = "github"
    faults = (*FAULTS, "partial_answer")

    def __init__(self, _):
        self.server = GitHubServer(self.repo, self.secret)
        self.repository, self.endpoint = self.server.repository, self.server.url + REST
        self._patches = pytest.MonkeyPatch()
        self._patches.setattr(api, "WRITE_GAP_SECONDS", 0)

    def close(self):
        self._patches.undo()
        super().close()

    def pull(self, number):
        return self.repository.pulls[number]

    def push(self, branch, start="main"):
        return self.repository.push(branch, start)

    def make_conflict(self, number):
        self.push(self.pull(number).base)
        self.pull(number).has_conflict = True

    def tip(self, branch):
        return self.repository.branches.get(branch)

    def protect(self, checks=(), approvals=0, up_to_date=False):
        self.repository.rules = Rules(ruleset_checks=tuple(checks), approvals=approvals, up_to_date=up_to_date)

    def make_admin(self):
        self.repository.roles["bot"] = "admin"

    def demote(self, user):
        self.repository.roles[user] = "read"

    def person_opens(self, branch, base="main", draft=False):
        return self.repository.open(branch, base, is_draft=draft).number

    def fork_opens(self, branch):
        head = self.repository.commit(self.tip("main"))
        return self.repository.open(branch, "main", head, is_from_fork=True).number

    def person_merges(self, number):
        self.repository.merge(self.pull(number))

    def person_closes(self, number):
        self.pull(number).state = "CLOSED"

    def pulls(self):
        return sorted(self.repository.pulls)

    def state(self, number):
        return self.pull(number).state.lower()

    def texts(self, number):
        return self.pull(number).title, self.pull(number).body

    def ci(self, commit, state, name="test", log=None):
        runs = [suite for suite in self.repository.suites_of(commit) if suite.workflow == "CI"]
        self.repository.report(runs[-1] if runs else self.repository.new_suite(commit), name, RESULTS[state], log)

    def review(self, number, verdict, text="", user="reviewer"):
        state = "APPROVED" if verdict == "approve" else "CHANGES_REQUESTED"
        return self.repository.review(self.pull(number), user, state, text)

    def dismiss(self, number, review):
        review["state"] = "DISMISSED"

    def draft_review(self, number, text):
        self.repository.start_thread(self.pull(number), "bot", text, "PENDING")

    def person_comments(self, number, text, user="reviewer"):
        self.repository.comment(self.pull(number), user, text)

    def line_comment(self, number, text, user="reviewer"):
        return self.repository.start_thread(self.pull(number), user, text)

    def resolve(self, number, thread):
        thread["isResolved"] = True

    def comments(self, number):
        pull = self.pull(number)
        on_lines = [comment for thread in pull.threads for comment in thread["comments"]]
        return [each["body"] for each in (*pull.comments, *pull.reviews, *on_lines) if each["body"]]

    def is_write(self, request):
        if request.path == GRAPHQL:
            return request.json["query"].lstrip().startswith("mutation")
        return request.method != "GET"

    def quiet_poll_budget(self, pulls):
        return -(-pulls // SIGNS_PAGE)
