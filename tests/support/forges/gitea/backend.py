"""A real Gitea for the shared suite. Lorenz reaches it through a proxy, which logs requests and injects faults."""

import re
from itertools import count
from math import ceil

import pytest
import requests

from lorenz.forges.gitea.polling import READ_TURNS, STATUS_TURNS
from tests.support.forges.protocol import Backend
from tests.support.gitea import PAGE_SIZE, PASSWORD, Repo
from tests.support.rig import until
from tests.support.trackers.standin import Response, StandIn

STATES = {"pending": "pending", "passed": "success", "failed": "failure", "cancelled": "failure", "skipped": "skipped"}
READ_COST = 5  # The pull request, its base, statuses, reviews and comments.


def direct_session():
    session = requests.Session()
    session.trust_env = False
    return session


class Proxy(StandIn):
    def __init__(self, site):
        super().__init__()
        self._site, self._session = site, direct_session()

    def handle(self, request):
        names = ("Authorization", "Content-Type", "Range", "Accept-Encoding")
        headers = {name: request.headers[name] for name in names if name in request.headers}
        options = {"params": request.query, "data": request.body, "headers": headers, "allow_redirects": False}
        reply = self._session.request(request.method, self._site + request.path, timeout=60, **options)
        kept = {name: reply.headers[name] for name in ("Content-Type", "X-Total-Count") if name in reply.headers}
        return Response(reply.content, reply.status_code, kept)


class Gitea(Backend):
    name = "gitea"
    marks = (pytest.mark.gitea,)
    fixture = "gitea"
    page_size = PAGE_SIZE
    many = PAGE_SIZE + 1  # Each takes Gitea half a second to make.

    threads = False
    logs = False  # Only a job of Actions has one: see test_actions.py.
    bots = False

    def __init__(self, gitea, organisation=None):
        self.site, self.repository = gitea, gitea.new_repo(organisation, empty=False)
        self.server = Proxy(gitea.url)
        self.endpoint, self.repo, self.secret = f"{self.server.url}/api/v1", self.repository.name, self.repository.token
        self._pushes = count(1)

    def push(self, branch, start="main"):
        serial, repository = next(self._pushes), self.repository
        path = f"main-{serial}.txt" if branch == "main" else "notes.txt"
        start = None if self.tip(branch) else start
        return repository.commit(branch, path, f"one\ntwo\nthree\n{serial}\n", start)

    def make_conflict(self, number):
        self.repository.commit(self.repository.pull(number)["base"]["ref"], "notes.txt", "something else\n")
        until("Gitea has seen the push", lambda: not self.repository.pull(number)["mergeable"])

    def tip(self, branch):
        return self.repository.tip(branch)

    def protect(self, checks=(), approvals=0, up_to_date=False):
        self.repository.protect("main", checks, approvals, block_on_outdated_branch=up_to_date)

    def make_admin(self):
        self.repository.permit("bot", "admin")

    def demote(self, user):
        self.repository.permit(user, "read")

    def person_opens(self, branch, base="main", draft=False):
        return self.repository.open(branch, base, f"WIP: {branch}" if draft else branch)

    def fork_opens(self, branch):
        fork = Repo(self.site, self.repository.call("POST", "/forks", {}, "outsider")["full_name"])
        change = {"new_branch": branch, "branch": "main", "content": "Zm9yawo="}
        fork.call("POST", "/contents/fork.txt", change, "outsider")
        return self.repository.open(f"outsider:{branch}", user="outsider")

    def person_merges(self, number):
        self.repository.merge(number)

    def person_closes(self, number):
        self.repository.close(number)

    def pulls(self):
        return [pull["number"] for pull in self.repository.pulls()]

    def state(self, number):
        pull = self.repository.pull(number)
        return "merged" if pull["merged"] else pull["state"]

    def texts(self, number):
        pull = self.repository.pull(number)
        return pull["title"], pull["body"]

    def ci(self, commit, state, name="test", log=None):
        self.repository.status(commit, STATES[state], name, "Has been cancelled" if state == "cancelled" else "")

    def review(self, number, verdict, text="", user="reviewer"):
        if verdict == "approve":
            return self.repository.review(number, "APPROVED", text, user=user)
        return self.repository.review(number, "REQUEST_CHANGES", text or "No.", user=user)  # It needs a text.

    def dismiss(self, number, review):
        self.repository.call("POST", f"/pulls/{number}/reviews/{review}/dismissals", {"message": "Out of date."})

    def draft_review(self, number, text):
        self.repository.review(number, "PENDING", text, [("notes.txt", 2, text)], user="bot")

    def person_comments(self, number, text, user="reviewer"):
        self.repository.comment(number, text, user)

    def line_comment(self, number, text, user="reviewer"):
        review = self.repository.review(number, "COMMENT", "", [("notes.txt", 2, text)], user)
        return self.repository.call("GET", f"/pulls/{number}/reviews/{review}/comments")[0]["id"]

    def resolve(self, number, thread):
        """As a browser does it, since the API has no route for this."""
        with direct_session() as browser:

            def post(path, **form):
                page = browser.get(f"{self.site.url}/user/login", timeout=60).text
                form["_csrf"] = re.search(r"csrfToken: '([^']+)'", page)[1]
                reply = browser.post(f"{self.site.url}/{path}", form, timeout=60)
                assert reply.ok, reply.text

            post("user/login", user_name="owner", password=PASSWORD)
            post(f"{self.repo}/issues/resolve_conversation", origin="timeline", action="Resolve", comment_id=thread)

    def comments(self, number):
        path = f"/pulls/{number}/reviews"
        reviews = self.repository.all(path)
        on_lines = [
            each for review in reviews for each in self.repository.call("GET", f"{path}/{review['id']}/comments")
        ]
        return [*self.repository.comments(number), *(each["body"] for each in reviews + on_lines if each["body"])]

    def quiet_poll_budget(self, pulls):
        """No list shows CI, so some take a turn at being asked."""
        return ceil(pulls / PAGE_SIZE) + STATUS_TURNS + READ_TURNS * READ_COST
