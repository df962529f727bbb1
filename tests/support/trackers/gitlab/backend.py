"""GitLab's API for one project, after doc/api/{issues,notes,issue_links}.md and lib/api/issues.rb of its source.

GitLab's OpenAPI file lacks these routes. GitLab passes over a parameter that it does not know, and runs a line that
starts with a slash. Here each of those fails the test.
"""

import re
import uuid
from datetime import UTC, datetime, timedelta
from itertools import count
from urllib.parse import quote, unquote

from graphql import build_schema, graphql_sync

from lorenz.remote.signature import HIDDEN, sign
from tests.support.trackers.protocol import Backend, Ref
from tests.support.trackers.standin import Response, StandIn
from tests.support.trackers.storage import Storage

PROJECT = "acme/tools/widgets"
ROOT = f"/projects/{quote(PROJECT, safe='')}"
WEB = "https://gitlab.example"
USER_IDS = {"mel": 1, "outsider": 2, "ada": 3, "stranger": 4, "project_7_bot": 5}
PAGING = "page per_page"
ISSUE_FIELDS = "title description assignee_ids labels add_labels remove_labels confidential"
ROUTES = {  # Route -> its handler, and its parameters.
    "GET /user": ("own_user", ""),
    "GET /users": ("find_users", "username"),
    "GET /users/#": ("one_user", ""),
    f"GET {ROOT}": ("project", ""),
    f"GET {ROOT}/members/all/#": ("member", ""),
    f"GET {ROOT}/labels": ("list_labels", f"search {PAGING}"),
    f"GET {ROOT}/issues": ("list_issues", f"state labels iids[] issue_type order_by sort {PAGING}"),
    f"POST {ROOT}/issues": ("create_issue", ISSUE_FIELDS),
    f"GET {ROOT}/issues/#": ("one_issue", ""),
    f"PUT {ROOT}/issues/#": ("edit_issue", f"{ISSUE_FIELDS} state_event"),
    f"GET {ROOT}/issues/#/links": ("list_links", ""),
    f"POST {ROOT}/issues/#/links": ("create_link", "target_project_id target_issue_iid link_type"),
    f"GET {ROOT}/issues/#/notes": ("list_notes", f"activity_filter order_by sort {PAGING}"),
    f"POST {ROOT}/issues/#/notes": ("create_note", "body internal"),
    f"PUT {ROOT}/issues/#/notes/#": ("edit_note", "body"),
}
SCHEMA = build_schema("""
    type Query { project(fullPath: ID!): Project }
    type Project { issues(iids: [String!], first: Int): IssueConnection }
    type IssueConnection { nodes: [Issue] }
    type Issue { iid: String!, blockedByCount: Int }
""")


class Refused(Exception):
    pass


def user(name):
    return {"id": USER_IDS[name], "username": name, "name": name.title(), "state": "active"}


def names(labels):
    return [name.strip() for name in (labels or "").split(",") if name.strip()]


class GitLabServer(StandIn):
    enterprise = issues_enabled = may_write = may_label = True

    def __init__(self, secret):
        self.issues, self.labels, self.now = {}, set(), datetime(2026, 3, 1, 12, tzinfo=UTC)
        self.levels = {"mel": 30, "outsider": 20, "ada": 50, "project_7_bot": 40}
        self._numbers, self._note_ids, self._secret = count(1), count(9000), secret
        self.storage = Storage()
        super().__init__()

    def add(self, title, description=None, labels=("agent",), **more):
        number = next(self._numbers)
        issue = {"iid": number, "title": title, "description": description, "state": "opened", "labels": list(labels)}
        issue |= {"issue_type": "issue", "confidential": False, "moved_to_id": None, "assignees": []}
        issue |= {"notes": [], "links": [], "project": PROJECT, "created_at": self.now, "updated_at": self.now}
        self.labels.update(labels)
        self.issues[number] = issue | more
        return self.issues[number]

    def note(self, number, body, author="mel", **more):
        issue = self.get(number)
        note = {"id": next(self._note_ids), "body": body, "author": user(author), "system": False, "imported": False}
        issue["notes"].append(note | dict.fromkeys(("created_at", "updated_at"), stamp(self.now)) | more)
        if self.now - issue["updated_at"] > timedelta(minutes=1):  # GitLab's ThrottledTouch.
            issue["updated_at"] = self.now
        return issue["notes"][-1]

    def get(self, number):
        if int(number) not in self.issues:
            raise Refused(404, "404 Not found")
        return self.issues[int(number)]

    def record(self, issue):
        public = ("iid", "description", "state", "labels", "issue_type", "confidential", "moved_to_id")
        shown = {key: issue[key] for key in public} | {key: stamp(issue[key]) for key in ("created_at", "updated_at")}
        return shown | {
            "id": 5000 + issue["iid"],
            "project_id": 7,
            "title": None if issue.get("spoilt") else issue["title"],
            "assignees": list(map(user, issue["assignees"])),
            "user_notes_count": sum(not note["system"] for note in issue["notes"]),
            "web_url": f"{WEB}/{issue['project']}/-/issues/{issue['iid']}",
            "references": {"short": f"#{issue['iid']}", "full": f"{issue['project']}#{issue['iid']}"},
            "_links": {"closed_as_duplicate_of": issue.get("duplicate_of")},
            **({"blocking_issues_count": 0} if self.enterprise else {}),
        }

    def handle(self, request):
        assert request.headers["PRIVATE-TOKEN"] == self._secret
        if request.path == "/api/graphql":
            return self.graphql(request.json)
        path, given = request.path.removeprefix("/api/v4"), request.query | (request.json or {})
        if path.startswith("/projects/") and not f"{path}/".startswith(f"{ROOT}/"):
            return self.fault_hidden_project(request)
        if request.method != "GET" and not self.may_write:  # The scope is read_api.
            return Response({"error": "insufficient_scope", "scope": "api"}, 403)
        if path.startswith(f"{ROOT}/uploads/"):
            return self.upload(*map(unquote, path.removeprefix(f"{ROOT}/uploads/").split("/")))
        handler, declared = ROUTES[f"{request.method} {re.sub(r'/[0-9]+(?=/|$)', '/#', path)}"]
        assert given.keys() <= set(declared.split()), "an unknown parameter"
        for field in ("body", "description"):
            assert not re.search(r"^/\w+( |$)", (given.get(field) or "").replace("\r", ""), re.M), "a quick action"
        if "iids[]" in given:
            given["iids[]"] = [int(value) for key, value in request.query_pairs if key == "iids[]"]
        try:
            return getattr(self, handler)(given, *map(int, re.findall(r"/([0-9]+)(?=/|$)", path)))
        except Refused as refusal:
            return Response({"message": refusal.args[1]}, refusal.args[0])

    def store(self, name, content):
        """Returns the address that the editor would write."""
        self.storage.files[f"/{(secret := uuid.uuid4().hex)}/{quote(name)}"] = content
        return f"/uploads/{secret}/{name}"

    def upload(self, secret, name):
        """As with object storage, which GitLab redirects to."""
        if (path := f"/{secret}/{quote(name)}") not in self.storage.files:
            return Response({"message": "404 Not found"}, 404)
        return Response(None, 302, {"Location": self.storage.signed(path)})

    def graphql(self, body):
        assert self.enterprise, "the Community Edition has no blockedByCount"

        def node(issue):
            blockers = (other for kind, other in issue["links"] if kind == "is_blocked_by")
            return {"iid": issue["iid"], "blockedByCount": sum(other["state"] == "opened" for other in blockers)}

        def issues(info, iids, first):
            return {"nodes": [node(self.issues[int(n)]) for n in iids if int(n) in self.issues][: min(first, 100)]}

        root = {"project": lambda info, fullPath: {"issues": issues} if fullPath == PROJECT else None}
        result = graphql_sync(SCHEMA, body["query"], root, variable_values=body["variables"])
        assert not result.errors
        return Response(result.formatted)

    def _page(self, given, items, show=lambda item: item):
        size, page = min(int(given.get("per_page", 20)), 100), int(given.get("page", 1))
        headers = {"X-Next-Page": str(page + 1) if page * size < len(items) else ""}
        return Response(list(map(show, items[(page - 1) * size : page * size])), 200, headers)

    def _name_of(self, user_id):
        return next(name for name, known in USER_IDS.items() if known == user_id)

    def own_user(self, given):
        return self.one_user(given, USER_IDS["mel"])

    def one_user(self, given, user_id):
        name = self._name_of(user_id)
        return Response(user(name) | {"bot": name.endswith("_bot")})

    def find_users(self, given):
        return Response([user(name) for name in USER_IDS if name == given["username"].lower()])

    def project(self, given):
        return Response({"id": 7, "path_with_namespace": PROJECT, "issues_enabled": self.issues_enabled})

    def member(self, given, user_id):
        if (name := self._name_of(user_id)) not in self.levels:
            raise Refused(404, "404 Not found")
        return Response(user(name) | {"access_level": self.levels[name]})

    def list_labels(self, given):
        found = sorted(name for name in self.labels if given.get("search", "").lower() in name.lower())
        return self._page(given, found, lambda name: {"name": name})

    def list_issues(self, given):
        state, wanted = given.get("state", "all"), set(names(given.get("labels")))
        assert state in ("opened", "closed", "all")
        found = [
            issue
            for issue in self.issues.values()
            if self.issues_enabled and issue["project"] == PROJECT and state in ("all", issue["state"])
            if wanted <= set(issue["labels"]) or (wanted == {"Any"} and issue["labels"])
            if given.get("issue_type") in (None, issue["issue_type"])
            if issue["iid"] in given.get("iids[]", [issue["iid"]])
        ]
        return self._page(given, found if given.get("sort") == "asc" else found[::-1], self.record)

    def one_issue(self, given, number):
        return Response(self.record(self.get(number)))

    def create_issue(self, given):
        if not given["title"]:
            return Response({"message": {"title": ["can't be blank"]}}, 400)
        given = given if self.may_label else given | {"labels": "", "assignee_ids": ()}
        more = {"assignees": list(map(self._name_of, given.get("assignee_ids", ())))}
        more |= {"confidential": given.get("confidential", False)}
        issue = self.add(given["title"], given.get("description"), names(given.get("labels")), **more)
        return Response(self.record(issue), 201)

    def edit_issue(self, given, number):
        assert given and "labels" not in given
        issue, added = self.get(number), names(given.get("add_labels"))
        self.labels.update(added)
        kept = dict.fromkeys(issue["labels"] + added)
        issue["labels"] = [name for name in kept if name not in names(given.get("remove_labels"))]
        issue["state"] = {"close": "closed", "reopen": "opened", None: issue["state"]}[given.get("state_event")]
        issue |= {key: given[key] for key in ("title", "description") if key in given} | {"updated_at": self.now}
        return Response(self.record(issue))

    def list_links(self, given, number):
        links = self.get(number)["links"]
        return Response([self.record(other) | {"link_type": kind} for kind, other in links if not other.get("private")])

    def create_link(self, given, number):
        assert given["target_project_id"] == PROJECT
        if given["link_type"] != "relates_to" and not self.enterprise:
            return Response({"error": "link_type does not have a valid value"}, 400)
        self.link(number, given["link_type"], self.get(given["target_issue_iid"]))
        return Response({"link_type": given["link_type"]}, 201)

    def link(self, number, kind, other):
        self.get(number)["links"].append((kind, other))
        other["links"].append(({"is_blocked_by": "blocks", "relates_to": "relates_to"}[kind], self.get(number)))
        self.note(number, f"marked this issue as linked to #{other['iid']}", system=True)

    def list_notes(self, given, number):
        only_comments = {"only_comments": True, "all_notes": False}[given.get("activity_filter", "all_notes")]
        notes = [note for note in self.get(number)["notes"] if not (only_comments and note["system"])]
        return self._page(given, notes if given.get("sort") == "asc" else notes[::-1])

    def create_note(self, given, number):
        return Response(self.note(number, given["body"]), 201)

    def edit_note(self, given, number, note_id):
        (note,) = (note for note in self.get(number)["notes"] if note["id"] == note_id)
        note["body"] = given["body"]
        return Response(note)

    def fault_hidden_project(self, request):
        return Response({"message": "404 Project Not Found"}, 404)

    def fault_bad_cursor(self, request):
        response = self.serve(request)
        response.headers["X-Next-Page"] = "2"
        return response


def stamp(time):
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class GitLab(Backend):
    name = pack = "gitlab"
    person = "mel"
    page_size = 100
    faults = (*Backend.faults, "hidden_project")
    checks_states = False
    raw_comments = creates = True
    root = ROOT

    def __init__(self, folder):
        super().__init__(folder)
        self.server = GitLabServer(self.secret)

    def close(self):
        super().close()
        self.server.storage.close()

    def config(self):
        return {"provider": "gitlab", "repo": PROJECT, "endpoint": f"{self.server.url}/api/v4", "api_key": self.secret}

    def seed(self, title, state="Todo", description=""):
        with self.server.lock:
            number = self.server.add(title, description)["iid"]
            self.move(number, state)
        return Ref(str(number), f"GL-{number}")

    def move(self, issue_id, state):
        if state == "Done":  # As a merged merge request does it: the labels stay.
            self.server.get(issue_id).update(state="closed")
        else:
            labels = ["agent"] + [f"status:{state}"] * (state != "Todo")
            self.server.get(issue_id).update(state="opened", labels=labels)

    def state(self, issue_id):
        issue = self.server.get(issue_id)
        named = [name.removeprefix("status:") for name in issue["labels"] if name.startswith("status:")]
        return "Done" if issue["state"] == "closed" else ", ".join(named) or "Todo"

    def labels(self, issue_id):
        return self.server.get(issue_id)["labels"]

    def delete(self, issue_id):
        del self.server.issues[int(issue_id)]

    def block(self, issue_id, by):
        self.server.link(issue_id, "is_blocked_by", self.server.get(by))

    def label(self, issue_id, *labels):
        self.server.get(issue_id)["labels"] += labels

    def upload(self, issue_id, name, content, by=None):
        text = f"![label]({self.server.store(name, content)}){{width=80 height=60}}"
        if not by:
            self.server.get(issue_id)["description"] += text
        else:
            author = "outsider" if by == "outsider" else "mel"
            self.server.note(issue_id, sign(text, HIDDEN) if by == "agent" else text, author)
        return text

    def forbid_writing(self):
        self.server.may_write = False

    def forbid_labelling(self):
        self.server.may_label = False

    def assign(self, issue_id, login):
        self.server.get(issue_id)["assignees"] = [login]

    def parent(self, issue_id):
        return next(str(other["iid"]) for kind, other in self.server.get(issue_id)["links"] if kind == "relates_to")

    def spoil(self, issue_id):
        self.server.get(issue_id)["spoilt"] = True

    def person_comments(self, issue_id, text):
        with self.server.lock:
            return self.server.note(issue_id, text)

    def reader_comments(self, issue_id, text):
        self.server.note(issue_id, text, "outsider")

    def person_edits(self, issue_id, comment, text):
        comment["body"] = text

    def comments(self, issue_id):
        return [note["body"] for note in self.server.get(issue_id)["notes"] if not note["system"]]

    def set_clock(self):
        self.server.now = datetime.now(UTC)

    def raw_comment_call(self, issue_id, text):
        return "gitlab_api", {"method": "POST", "path": f"{ROOT}/issues/{issue_id}/notes", "body": {"body": text}}

    def create_calls(self, title):
        raw = {"method": "POST", "path": f"{ROOT}/issues", "body": {"title": title, "labels": "agent"}}
        return [("gitlab_create_issue", {"title": title, "labels": ["agent"]}), ("gitlab_api", raw)]

    def other_calls(self, issue_id):
        comment = self.person_comments(issue_id, "Draft")
        return [
            ("gitlab_query", {"states": ["Todo"], "select": ["id"]}),
            ("gitlab_list_comments", {"issueId": issue_id}),
            ("gitlab_update_comment", {"issueId": issue_id, "commentId": str(comment["id"]), "body": "Final"}),
            ("gitlab_create_issue", {"title": "Follow up", "labels": ["bug"], "status": "In Progress"}),
            ("gitlab_api", {"path": f"{ROOT}/issues", "params": {"state": "all"}}),
        ]

    def is_write(self, request):
        return request.method != "GET" and request.path != "/api/graphql"

    def quiet_poll_budget(self, issues, running):
        return 2 * (-(-issues // self.page_size) + -(-running // self.page_size))  # A page, and its blockers' counts.
