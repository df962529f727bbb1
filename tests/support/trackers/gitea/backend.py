"""A real Gitea. Lorenz reaches it through a proxy, which logs the requests and injects the faults."""

import re
import time

import pytest
import requests

from lorenz.remote.signature import HIDDEN, sign
from lorenz.tracker.gitea.dependencies import SETTLING
from tests.support import gitea
from tests.support.rig import until
from tests.support.trackers.protocol import Backend, Ref
from tests.support.trackers.standin import Response, StandIn

PASSED_ON = ("Authorization", "Content-Type", "Link", "Location", "X-Total-Count")


def passed_on(headers):
    return {name: headers[name] for name in PASSED_ON if name in headers}


class Proxy(StandIn):
    def __init__(self, target):
        self.spoilt = set()
        self._target, self._session = target, requests.Session()
        self._session.trust_env = False
        super().__init__()

    def handle(self, request):
        sent = {"params": request.query, "data": request.body, "headers": passed_on(request.headers)}
        reply = self._session.request(
            request.method, self._target + request.path, allow_redirects=False, timeout=60, **sent
        )
        body = reply.content
        if self.spoilt and reply.ok:
            body = reply.json()
            for record in body if isinstance(body, list) else [body]:
                if record.get("number") in self.spoilt:
                    record["title"] = None
        return Response(body, reply.status_code, passed_on(reply.headers))

    def close(self):
        super().close()
        self._session.close()


class Gitea(Backend):
    name = pack = "gitea"
    person = "bot"
    page_size = gitea.PAGE_SIZE
    many_comments = gitea.PAGE_SIZE + 1
    marks = (pytest.mark.gitea,)
    cursors = checks_states = False
    raw_comments = creates = True

    def __init__(self, folder):
        super().__init__(folder)
        if not gitea.PROGRAM.exists():
            pytest.skip("run scripts/install-gitea")
        self.site = gitea.shared_server()
        # The scopes that the manual asks for.
        self.secret = self.site.new_token("bot", ("write:issue", "read:repository", "read:user"))
        self.server = Proxy(self.site.url)
        self.use(self.site.new_repo())

    def use(self, repo):
        self.repo, self.root, self._label_ids = repo, f"/repos/{repo.name}", {}

    def config(self):
        endpoint = f"{self.server.url}/api/v1"
        return {"provider": "gitea", "repo": self.repo.name, "endpoint": endpoint, "api_key": self.secret}

    def add(self, title, labels=("agent",), **fields):
        issue = {"title": title, "labels": list(map(self.label_id, labels)), **fields}
        return str(self.repo.call("POST", "/issues", issue)["number"])

    def seed(self, title, state="Todo", description=""):
        labels = ["agent"] + [f"status:{state}"] * (state not in ("Todo", "Done"))
        number = self.add(title, labels, body=description, closed=state == "Done")
        return Ref(number, f"GT-{number}")

    def label_id(self, name):
        if name not in self._label_ids:
            made = [label for label in self.repo.all("/labels") if label["name"] == name]
            made = made or [self.repo.call("POST", "/labels", {"name": name, "color": "#00aabb"})]
            self._label_ids[name] = made[0]["id"]
        return self._label_ids[name]

    def get(self, issue_id):
        return self.repo.call("GET", f"/issues/{issue_id}")

    def labels(self, issue_id):
        return [label["name"] for label in self.get(issue_id)["labels"]]

    def move(self, issue_id, state):
        if state != "Done":  # A merged pull request leaves the labels on.
            labels = ["agent"] + [f"status:{state}"] * (state != "Todo")
            self.repo.call("PUT", f"/issues/{issue_id}/labels", {"labels": list(map(self.label_id, labels))})
        self.repo.call("PATCH", f"/issues/{issue_id}", {"state": "closed" if state == "Done" else "open"})

    def state(self, issue_id):
        named = [name.removeprefix("status:") for name in self.labels(issue_id) if name.startswith("status:")]
        return "Done" if self.get(issue_id)["state"] == "closed" else ", ".join(named) or "Todo"

    def delete(self, issue_id):
        self.repo.call("DELETE", f"/issues/{issue_id}")

    def block(self, issue_id, by, repo=None):
        owner, name = (repo or self.repo).name.split("/")
        self.repo.call("POST", f"/issues/{issue_id}/dependencies", {"owner": owner, "repo": name, "index": int(by)})

    def label(self, issue_id, *labels):
        self.repo.call("POST", f"/issues/{issue_id}/labels", {"labels": list(map(self.label_id, labels))})

    def assign(self, issue_id, login):
        self.repo.call("PATCH", f"/issues/{issue_id}", {"assignees": [login]})

    def parent(self, issue_id):
        return re.match(r"Part of #(\d+)\.", self.get(issue_id)["body"])[1]

    def spoil(self, issue_id):
        self.server.spoilt.add(int(issue_id))

    def person_comments(self, issue_id, text):
        return self.repo.comment(issue_id, text, "bot")

    def reader_comments(self, issue_id, text):
        self.repo.comment(issue_id, text, "outsider")

    def upload(self, issue_id, name, content, by=None):
        user = "outsider" if by == "outsider" else "bot"
        self.repo.permit("outsider", "write")  # A reader can attach a file on the site, but not through the API.
        path = f"/issues/comments/{self.repo.comment(issue_id, 'Wait', user)}" if by else f"/issues/{issue_id}"
        text = f"![{name}](/attachments/{self.repo.attach(path, name, content, user)})"
        self.repo.call("PATCH", path, {"body": sign(text, HIDDEN) if by == "agent" else text}, user)
        self.repo.permit("outsider", "read")
        return text

    def forbid_writing(self):
        self.secret = self.site.new_token("bot", ("read:issue", "read:repository", "read:user"))

    def forbid_labelling(self):
        self.repo.permit("bot", "read")

    def person_edits(self, issue_id, comment, text):
        self.repo.call("PATCH", f"/issues/comments/{comment}", {"body": text}, "bot")

    def comments(self, issue_id):
        return self.repo.comments(issue_id)

    def settle(self):
        settled = int(time.time()) + SETTLING.total_seconds()
        until("the last change is in the past", lambda: time.time() >= settled)

    def raw_comment_call(self, issue_id, text):
        path = f"{self.root}/issues/{issue_id}/comments"
        return "gitea_api", {"method": "POST", "path": path, "body": {"body": text}}

    def create_calls(self, title):
        fields = {"title": title, "labels": [self.label_id("agent")]}
        raw = {"method": "POST", "path": f"{self.root}/issues", "body": fields}
        return [("gitea_create_issue", {"title": title, "labels": ["agent"]}), ("gitea_api", raw)]

    def other_calls(self, issue_id):
        comment = self.person_comments(issue_id, "Draft")
        return [
            ("gitea_query", {"states": ["Todo"], "select": ["id"]}),
            ("gitea_list_comments", {"issueId": issue_id}),
            ("gitea_update_comment", {"commentId": str(comment), "body": "Final"}),
            ("gitea_create_issue", {"title": "Follow up", "labels": ["bug"], "status": "In Progress"}),
            ("gitea_api", {"path": f"{self.root}/issues", "params": {"state": "all"}}),
        ]

    def quiet_poll_budget(self, issues, running):
        return 2 * -(-issues // self.page_size)  # The list of open issues, for each of the two reads.
