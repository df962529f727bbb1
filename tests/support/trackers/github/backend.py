"""GitHub's REST API for one repository. Requests and replies are checked against its OpenAPI file."""

import hashlib
import json
import math
import re
import time
import uuid
from datetime import UTC, datetime
from itertools import count
from urllib.parse import quote, urlencode

import jwt
import pytest

from lorenz.remote import github as api
from lorenz.remote.signature import HIDDEN, sign
from lorenz.tracker.github import files
from tests.support.forges.github.shapes import completed
from tests.support.trackers import openapi
from tests.support.trackers.protocol import Backend, Ref
from tests.support.trackers.standin import Response, StandIn, route
from tests.support.trackers.storage import Storage

REPO = "acme/widgets"
APP_ID = "4242"
WEB = "https://github.example"
NOW = "2026-03-01T12:00:00Z"  # The clock stands still, which is the hard case for times in whole seconds.
ID_OFFSET = 5000  # An issue's id is not its number.
USER_LINKS = "avatar events followers following gists html organizations received_events repos starred subscriptions"
ROUTES = {
    "GET /user": "users_get_authenticated",
    "GET /repos/*/*/collaborators/*/permission": "repos_get_collaborator_permission_level",
    "GET /repos/*/*": "repos_get",
    "POST /repos/*/*/pulls": "pulls_create",
    "GET /repos/*/*/issues": "issues_list_for_repo",
    "GET /repos/*/*/issues/*": "issues_get",
    "POST /repos/*/*/issues": "issues_create",
    "POST /repos/*/*/issues/*/dependencies/blocked_by": "issues_add_blocked_by_dependency",
    "PATCH /repos/*/*/issues/*": "issues_update",
    "POST /repos/*/*/issues/*/labels": "issues_add_labels",
    "DELETE /repos/*/*/issues/*/labels/*": "issues_remove_label",
    "GET /repos/*/*/issues/*/comments": "issues_list_comments",
    "POST /repos/*/*/issues/*/comments": "issues_create_comment",
    "GET /repos/*/*/issues/comments/*": "issues_get_comment",
    "PATCH /repos/*/*/issues/comments/*": "issues_update_comment",
    "GET /repos/*/*/issues/*/dependencies/blocked_by": "issues_list_dependencies_blocked_by",
}


class Refused(Exception):
    pass


def user(login, kind="User"):
    links = {f"{name}_url": WEB for name in USER_LINKS.split()}
    return links | {
        "login": login,
        "id": 1,
        "node_id": "U",
        "gravatar_id": "",
        "url": WEB,
        "type": kind,
        "site_admin": False,
    }


def label(name):
    blank = dict.fromkeys(("description", "archived_at", "archived_by"))
    return {"id": 1, "node_id": "L", "url": WEB, "name": name, "color": "ededed", "default": False, **blank}


class GitHubServer(StandIn):
    may_push = is_private = is_classic = True
    app_key = None  # The App's public key.
    lacks = frozenset()  # The permissions that the token does not have for writing.

    def __init__(self, secret):
        self.issues, self.gone, self.spent, self.now = {}, {}, 0, NOW
        self.permissions = {"mel": "admin", "outsider": "read"}
        self._numbers, self._comment_ids = count(1), count(9000)
        self._api = openapi.load("github.openapi.json")
        self.tokens = {secret: math.inf}  # Each with the time at which it ends.
        self.storage, self._uploads = Storage(), {}
        super().__init__()

    def add(self, title, body=None, labels=("agent",), assignees=(), **more):
        number = next(self._numbers)
        issue = {"number": number, "title": title, "body": body, "state": "open", "state_reason": None}
        issue |= {"labels": list(labels), "assignees": assignees, "comments": [], "blockers": [], "repo": REPO}
        self.issues[number] = issue | {"created_at": self.now, "updated_at": self.now} | more
        return self.issues[number]

    def comment(self, number, body, association="OWNER", author=None):
        comment = {"id": next(self._comment_ids), "node_id": "C", "body": body, "user": author or user("mel")}
        comment |= {"author_association": association, "created_at": self.now, "updated_at": self.now}
        self.get(number)["comments"].append(comment | dict.fromkeys(("url", "html_url", "issue_url"), WEB))
        self.get(number)["updated_at"] = self.now
        return self.get(number)["comments"][-1]

    def get(self, number):
        if int(number) not in self.issues:
            raise Refused(self.gone.get(int(number), 404))
        return self.issues[int(number)]

    def record(self, issue):
        shown = {key: value for key, value in issue.items() if key not in ("blockers", "repo", "spoilt", "parent")}
        shown |= dict.fromkeys(("url", "comments_url", "events_url", "labels_url", "repository_url"), WEB)
        shown |= dict.fromkeys(("assignee", "closed_at", "milestone", "user"))
        still_open = sum(other["state"] == "open" for other in issue["blockers"])
        summary = {
            "blocked_by": still_open,
            "total_blocked_by": len(issue["blockers"]),
            "blocking": 0,
            "total_blocking": 0,
        }
        return shown | {
            "id": ID_OFFSET + issue["number"],
            "node_id": "I",
            "locked": False,
            "html_url": f"{WEB}/{issue['repo']}/issues/{issue['number']}",
            "labels": list(map(label, issue["labels"])),
            "assignees": list(map(user, issue["assignees"])),
            "comments": len(issue["comments"]),
            "issue_dependencies_summary": summary,
        }

    def handle(self, request):
        token = (request.headers["Authorization"] or "").removeprefix("Bearer ")
        if request.path.startswith("/user-attachments/"):
            return self._upload(request.path, token)
        assert request.headers["X-GitHub-Api-Version"] == "2022-11-28"
        if request.path.endswith(("/installation", "/access_tokens")):
            return self._as_app(request, token)
        if time.time() >= self.tokens.get(token, 0):
            return self.fault_expired_token(request)
        if request.path == "/user" and token.startswith("ghs_"):
            return Response({"message": "Resource not accessible by integration"}, 403)
        needed = "pull_requests" if "/pulls" in request.path else "issues"
        if request.method != "GET" and needed in self.lacks:
            headers = {"X-Accepted-GitHub-Permissions": f"{needed}=write"}
            return Response({"message": "Resource not accessible by personal access token"}, 403, headers)
        # The specification at hand leaves this operation out.
        if request.method == "POST" and (
            found := re.fullmatch(rf"/repos/{REPO}/issues/(\d+)/sub_issues", request.path)
        ):
            self.get(request.json["sub_issue_id"] - ID_OFFSET)["parent"] = found[1]
            return Response(self.record(self.get(found[1])), 201)
        operation = self._api.check_request(request)
        name, values = route(ROUTES, request)
        try:
            if values and "/".join(values[:2]) != REPO:
                raise Refused(404)
            response = getattr(self, name)(request, *values[2:])
        except Refused as refusal:
            response = Response({"message": "Not here"}, refusal.args[0], {"Location": f"{self.url}/repositories/2"})
        if request.headers["Accept"] == "application/vnd.github.full+json":
            response.body = response.body | {"body_html": self._rendered(response.body["body"])}
        self._api.check_response(operation, response)
        for record in response.body if isinstance(response.body, list) else [response.body]:
            if self.issues.get(record.get("number"), {}).get("spoilt"):
                record["title"] = None
        return self._conditional(request, response)

    def _as_app(self, request, proof):
        jwt.decode(proof, self.app_key, ["RS256"], options={"verify_iat": False}, issuer=APP_ID)
        self._api.check_request(request)
        if request.method == "GET":
            return Response(completed("installation", id=77))
        token, end = f"ghs_{uuid.uuid4().hex}", time.time() + 3600
        self.tokens[token] = end
        return Response({"token": token, "expires_at": f"{datetime.fromtimestamp(end, UTC):%Y-%m-%dT%H:%M:%SZ}"}, 201)

    def store(self, name, content, is_private=None):
        """Returns the address that the editor would write. That of an image tells neither its name nor its kind."""
        guid, suffix = uuid.uuid4(), name.rpartition(".")[2]
        below = f"assets/{guid}" if suffix in ("png", "jpg") else f"files/{len(self._uploads) + 1}/{quote(name)}"
        self.storage.files[stored := f"/12/345-{guid}.{suffix}"] = content
        self._uploads[f"/user-attachments/{below}"] = stored, is_private or self.is_private
        return f"{self.url}/user-attachments/{below}"

    def _upload(self, path, token):
        stored, is_private = self._uploads[path]
        if is_private and not (self.is_classic and token in self.tokens):
            return Response(b"Not Found", 404)
        return Response(None, 302, {"Location": self.storage.signed(stored)})

    def _rendered(self, markdown):
        images = re.findall(r"/user-attachments/assets/[\w-]+", markdown)
        return "".join(f'<img src="{self.storage.signed(self._uploads[path][0], "jwt")}">' for path in images)

    def _conditional(self, request, response):
        etag = f'W/"{hashlib.sha256(json.dumps(response.body).encode()).hexdigest()}"'
        if request.headers["If-None-Match"] == etag:
            response = Response(None, 304)
        self.spent += response.status != 304
        response.headers |= {"ETag": etag} | self._quota(5000 - self.spent, 3600)
        return response

    def _quota(self, remaining, resets_in):
        values = {"limit": 5000, "remaining": remaining, "reset": int(time.time() + resets_in), "resource": "core"}
        return {f"x-ratelimit-{name}": str(value) for name, value in values.items()}

    def _page(self, request, items, show=lambda item: item):
        size, page = int(request.query.get("per_page", 30)), int(request.query.get("page", 1))
        following = f'<{self.url}{request.path}?{urlencode(request.query | {"page": page + 1})}>; rel="next"'
        headers = {"Link": following} if page * size < len(items) else {}
        return Response(list(map(show, items[(page - 1) * size : page * size])), 200, headers)

    def users_get_authenticated(self, request):
        blank = dict.fromkeys(("name", "company", "blog", "location", "email", "hireable", "bio"))
        counts = dict.fromkeys(("public_repos", "public_gists", "followers", "following"), 0)
        return Response(user("mel") | blank | counts | {"created_at": NOW, "updated_at": NOW})

    def repos_get_collaborator_permission_level(self, request, login):
        if login == REPO.partition("/")[0]:
            return Response({"message": f"{login} is not a user"}, 404)
        permission = self.permissions.get(login, "none")
        return Response({"permission": permission, "role_name": permission, "user": None})

    def repos_get(self, request):
        return Response(completed("full-repository", private=self.is_private))

    def pulls_create(self, request):
        assert not request.json["head"]
        return Response({"message": "Validation Failed", "documentation_url": WEB}, 422)

    def issues_list_for_repo(self, request):
        state, wanted = request.query.get("state", "open"), request.query.get("labels")
        found = [
            issue
            for issue in self.issues.values()
            if state in ("all", issue["state"]) and (not wanted or wanted.lower() in map(str.lower, issue["labels"]))
        ]
        return self._page(request, found, self.record)

    def issues_get(self, request, number):
        return Response(self.record(self.get(number)))

    def issues_create(self, request):
        if not request.json["title"]:
            return Response({"message": "Validation Failed", "documentation_url": WEB}, 422)
        dropped = {} if self.may_push else {"labels": (), "assignees": ()}
        return Response(self.record(self.add(**request.json | dropped)), 201)

    def issues_add_blocked_by_dependency(self, request, number):
        self.get(number)["blockers"].append(self.get(request.json["issue_id"] - ID_OFFSET))
        return Response(self.record(self.get(number)), 201)

    def issues_update(self, request, number):
        if request.json["state"] != self.get(number)["state"]:  # Otherwise the reason is ignored.
            self.get(number).update({"state_reason": "reopened"} | request.json)
        return self.issues_get(request, number)

    def issues_add_labels(self, request, number):
        self.get(number)["labels"] += request.json["labels"]
        return Response(list(map(label, self.get(number)["labels"])))

    def issues_remove_label(self, request, number, name):
        self.get(number)["labels"].remove(name)
        return Response(list(map(label, self.get(number)["labels"])))

    def issues_list_comments(self, request, number):
        return self._page(request, self.get(number)["comments"])

    def issues_create_comment(self, request, number):
        return Response(self.comment(number, request.json["body"]), 201)

    def issues_get_comment(self, request, comment_id):
        comments = (comment for issue in self.issues.values() for comment in issue["comments"])
        return Response(next(comment for comment in comments if comment["id"] == int(comment_id)))

    def issues_update_comment(self, request, comment_id):
        response = self.issues_get_comment(request, comment_id)
        response.body["body"] = request.json["body"]
        return response

    def issues_list_dependencies_blocked_by(self, request, number):
        return self._page(
            request, [other for other in self.get(number)["blockers"] if not other.get("private")], self.record
        )

    def fault_partial_page(self, request):
        del request.headers["If-None-Match"]  # Or there would be no body to cut.
        return super().fault_partial_page(request)

    def fault_rate_limit(self, request):
        return Response({"message": "You have exceeded a secondary rate limit."}, 403, {"Retry-After": "0"})

    def fault_spent_quota(self, request):
        return Response({"message": "API rate limit exceeded"}, 403, self._quota(0, 1800))

    def fault_hidden_repository(self, request):
        return Response({"message": "Not Found"}, 404)

    def fault_renamed_repository(self, request):
        return Response({"message": "Moved Permanently"}, 301, {"Location": f"{self.url}/repositories/1/issues"})

    def fault_issues_turned_off(self, request):
        return Response({"message": "Issues are disabled for this repo"}, 410)

    def fault_bad_cursor(self, request):
        response = self.serve(request)
        response.headers["Link"] = f'<{self.url}{request.path}?page=2>; rel="next"'
        return response


class GitHub(Backend):
    name = pack = "github"
    person = "mel"
    page_size = 100
    faults = (*Backend.faults, "hidden_repository", "renamed_repository", "issues_turned_off")
    checks_states = False  # Any name can be a label. test_github.py has the misspelt one.
    raw_comments = creates = True
    root = f"/repos/{REPO}"

    def __init__(self, folder):
        super().__init__(folder)
        self.server = GitHubServer(self.secret)
        self._patches = pytest.MonkeyPatch()
        self._patches.setattr(api, "WRITE_GAP_SECONDS", 0)
        for name in ("SIGNED_STORAGE", "PUBLIC_STORAGE"):
            self._patches.setattr(files, name, self.server.storage.url)

    def close(self):
        self._patches.undo()
        super().close()
        self.server.storage.close()

    def config(self):
        return {"provider": "github", "repo": REPO, "endpoint": self.server.url, "api_key": self.secret}

    def seed(self, title, state="Todo", description=""):
        with self.server.lock:
            number = self.server.add(title, description)["number"]
            self.move(number, state)
        return Ref(str(number), f"GH-{number}")

    def move(self, issue_id, state):
        if state == "Done":  # As a merged pull request does it: the labels stay.
            self.server.get(issue_id).update(state="closed", state_reason="completed")
        else:
            self.server.get(issue_id).update(state="open", labels=["agent"] + [f"status:{state}"] * (state != "Todo"))

    def state(self, issue_id):
        issue = self.server.get(issue_id)
        named = [name.removeprefix("status:") for name in issue["labels"] if name.startswith("status:")]
        return "Done" if issue["state"] == "closed" else ", ".join(named) or "Todo"

    def labels(self, issue_id):
        return self.server.get(issue_id)["labels"]

    def delete(self, issue_id):
        del self.server.issues[int(issue_id)]
        self.server.gone[int(issue_id)] = 410

    def block(self, issue_id, by):
        self.server.get(issue_id)["blockers"].append(self.server.get(by))

    def label(self, issue_id, *labels):
        self.server.get(issue_id)["labels"] += labels

    def parent(self, issue_id):
        return self.server.get(issue_id).get("parent")

    def spoil(self, issue_id):
        self.server.get(issue_id)["spoilt"] = True

    def person_comments(self, issue_id, text):
        with self.server.lock:
            return self.server.comment(issue_id, text)

    def reader_comments(self, issue_id, text):
        self.server.comment(issue_id, text, "COLLABORATOR", user("outsider"))

    def upload(self, issue_id, name, content, by=None):
        text = f"{'!' * name.endswith('.png')}[{name}]({self.server.store(name, content)})"
        if not by:
            self.server.get(issue_id)["body"] += text
        else:
            author = user("outsider" if by == "outsider" else "mel")
            self.server.comment(issue_id, sign(text, HIDDEN) if by == "agent" else text, author=author)
        return text

    def forbid_writing(self):
        self.server.lacks = {"issues"}

    def forbid_labelling(self):
        self.server.may_push = False

    def assign(self, issue_id, login):
        self.server.get(issue_id)["assignees"] = [login]

    def person_edits(self, issue_id, comment, text):
        comment["body"] = text

    def comments(self, issue_id):
        return [comment["body"] for comment in self.server.get(issue_id)["comments"]]

    def set_clock(self):
        self.server.now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())

    def raw_comment_call(self, issue_id, text):
        path = f"/repos/{REPO}/issues/{issue_id}/comments"
        return "github_api", {"method": "POST", "path": path, "body": {"body": text}}

    def create_calls(self, title):
        raw = {"method": "POST", "path": f"/repos/{REPO}/issues", "body": {"title": title, "labels": ["agent"]}}
        return [("github_create_issue", {"title": title, "labels": ["agent"]}), ("github_api", raw)]

    def other_calls(self, issue_id):
        comment = self.person_comments(issue_id, "Draft")
        return [
            ("github_query", {"states": ["Todo"], "select": ["id"]}),
            ("github_list_comments", {"issueId": issue_id}),
            ("github_update_comment", {"commentId": str(comment["id"]), "body": "Final"}),
            ("github_create_issue", {"title": "Follow up", "labels": ["bug"], "status": "In Progress"}),
            ("github_api", {"path": f"/repos/{REPO}/issues", "params": {"state": "all"}}),
        ]

    def quiet_poll_budget(self, issues, running):
        return 2 * (issues // self.page_size + 1)  # The list of open issues, for each of the two reads.
