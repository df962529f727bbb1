"""A Linear that runs each request against the vendor's own schema, if that is at hand."""

import itertools
import json
import re
import uuid

import pytest

from lorenz.model.time import iso, now_ms
from lorenz.remote.signature import sign
from lorenz.tracker.linear import files
from tests.support import graphs
from tests.support.trackers.protocol import FAULTS, Backend, Ref
from tests.support.trackers.standin import Response, StandIn
from tests.support.trackers.storage import Storage

SCHEMA = "linear.graphql"
STATES = {"Backlog": "backlog", "Todo": "unstarted", "In Progress": "started", "In Review": "started"}
STATES |= {"Done": "completed", "Canceled": "canceled", "Duplicate": "duplicate"}
COMPARATORS = {
    "in": lambda value, wanted: value in wanted,
    "eqIgnoreCase": lambda value, wanted: value.lower() == wanted.lower(),
    "gt": lambda value, wanted: value > wanted,
}


def matches(value, wanted):
    if isinstance(value, list):
        return any(matches(item, wanted) for item in value)

    def holds(key, part):
        if key == "or":
            return any(matches(value, option) for option in part)
        return COMPARATORS[key](value, part) if key in COMPARATORS else matches(value[key], part)

    return value is not None and all(holds(key, part) for key, part in wanted.items())


def connection(nodes, filter=None, first=50, last=None, after=None, includeArchived=False):
    assert 0 < first <= 250
    nodes = [n for n in nodes if matches(n, filter or {}) and (includeArchived or not n.get("archivedAt"))]
    start = max(0, len(nodes) - last) if last else int(after or 0)
    end = start + (last or first)
    return {"nodes": tuple(nodes[start:end]), "pageInfo": {"hasNextPage": end < len(nodes), "endCursor": str(end)}}


def resolve(value, arguments):
    """Each list that the stand-in holds is served in pages, whose own rows are a tuple."""
    if callable(value):
        return value(**arguments)
    return connection(value, **arguments) if isinstance(value, list) else value


class NotFound(Exception):
    extensions = {"code": "INPUT_ERROR", "userPresentableMessage": "Could not find referenced Issue."}


class LinearServer(StandIn):
    client_secret = "client-secret-0123"
    refusal_status = 400

    def __init__(self, key):
        super().__init__()
        self.key, self.headers = key, {}
        self.me = {"id": str(uuid.uuid4()), "name": "Test account", "app": False, "isAssignable": True}
        self.app = {"id": str(uuid.uuid4()), "name": "Lorenz", "app": True}
        self.client_id, self.token, self.issued = uuid.uuid4().hex, None, []
        self.storage = Storage()
        self.team = {"id": str(uuid.uuid4())}
        self.states = {
            name: {"id": name, "name": name, "type": kind, "team": self.team} for name, kind in STATES.items()
        }
        self.projects, self.issues = [], []
        self.clock = itertools.count(now_ms())
        self.add_project("0a1b2c3d4e5f")

    def add_project(self, slug, *labels):
        project = {"id": str(uuid.uuid4()), "slugId": slug, "name": f"Project {slug}", "teams": [self.team]}
        self.projects.append(project | {"labels": [{"name": name} for name in labels]})
        return self.projects[-1]

    def add_issue(self, title, state, **fields):
        identifier, now = f"ENG-{len(self.issues) + 1}", iso(next(self.clock))
        issue = {"id": str(uuid.uuid4()), "identifier": identifier, "title": title, "state": self.states[state]}
        issue |= {"url": f"{self.url}/issue/{identifier}", "branchName": identifier.lower(), "priority": 0}
        issue |= {"createdAt": now, "updatedAt": now, "team": self.team, "project": self.projects[0]}
        self.issues.append(issue | {"labels": [], "inverseRelations": [], "comments": [], "attachments": []} | fields)
        return self.issues[-1]

    def add_comment(self, issue_id, body, **fields):
        comment = {"id": str(uuid.uuid4()), "body": body, "url": self.url, "user": self.me}
        with self.lock:
            comment |= {"createdAt": iso(next(self.clock))} | fields
            self.issue(issue_id)["comments"].insert(0, comment)
        return comment

    def issue(self, id):
        found = next((issue for issue in self.issues if id in (issue["id"], issue["identifier"])), None)
        if not found:
            raise NotFound("Entity not found: Issue")
        return found

    def handle(self, request):
        if (request.method, request.path) == ("POST", "/oauth/token"):
            return self._grant(request)
        assert (request.method, request.path) == ("POST", "/graphql")
        assert request.headers["Content-Type"] == "application/json"
        viewer = {self.key: self.me, f"Bearer {self.token}": self.app}.get(request.headers["Authorization"])
        if not viewer:
            return self.fault_expired_token(request)
        root = {"viewer": viewer, "issue": self.issue, "issues": self.issues, "projects": self.projects}
        root |= {"workflowStates": list(self.states.values()), "issueUpdate": self._move}
        root |= {"workflowState": self._state, "issueCreate": self._create, "issueRelationCreate": self._relate}
        root |= {"commentCreate": self._comment, "commentUpdate": self._edit}
        result = graphs.execute(SCHEMA, request.json["query"], request.json["variables"], root, resolve)
        assert all(isinstance(error.original_error, NotFound) for error in result.errors or ()), result.errors
        body = result.formatted | ({"data": None} if result.errors else {})  # No field at the top may be null.
        if int(request.headers["public-file-urls-expire-in"] or 0):
            stored = rf"{re.escape(self.storage.url)}([\w/-]+)"
            body = json.loads(re.sub(stored, lambda found: self.storage.signed(found[1]), json.dumps(body)))
        return Response(body, headers=self.headers)

    def _grant(self, request):
        """A new token ends the one before, which is the stricter of the rules that Linear has published."""
        assert request.headers["Content-Type"] == "application/x-www-form-urlencoded"
        form = request.form
        assert form["grant_type"] == "client_credentials" and {"read", "write"} <= set(form["scope"].split(","))
        if (form["client_id"], form["client_secret"]) != (self.client_id, self.client_secret):
            return Response({"error": "invalid_secret", "error_description": "Invalid secret"}, 400)
        self.token, self.app["isAssignable"] = uuid.uuid4().hex, "app:assignable" in form["scope"]
        self.issued.append(self.token)
        return Response({"access_token": self.token, "token_type": "Bearer", "expires_in": 2591999})

    def store(self, content):
        self.storage.files[path := f"/{self.team['id']}/{uuid.uuid4()}/{uuid.uuid4()}"] = content
        return self.storage.url + path

    def _move(self, id, input):
        self.issue(id)["state"] = self.states[input["stateId"]]
        return {"success": True, "issue": self.issue(id)}

    def _state(self, id):
        if id not in self.states:
            raise NotFound("Entity not found: WorkflowState")
        return self.states[id]

    def _create(self, input):
        labels = {label.get("id"): label for issue in self.issues for label in issue["labels"]}
        fields = {
            "description": input.get("description"),
            "project": next((project for project in self.projects if project["id"] == input.get("projectId")), None),
            "assignee": input.get("assigneeId") and {"id": input["assigneeId"]},
            "delegate": input.get("delegateId") and {"id": input["delegateId"]},
            "labels": [labels[id] for id in input.get("labelIds", ())],
            "parent": input.get("parentId") and self.issue(input["parentId"]),
        }
        return {"success": True, "issue": self.add_issue(input["title"], input.get("stateId", "Backlog"), **fields)}

    def _relate(self, input):
        relation = {"type": input["type"], "issue": self.issue(input["issueId"])}
        self.issue(input["relatedIssueId"])["inverseRelations"].append(relation)
        return {"success": True}

    def _comment(self, input):
        return {"success": True, "comment": self.add_comment(input["issueId"], input["body"])}

    def _edit(self, id, input):
        next(c for issue in self.issues for c in issue["comments"] if c["id"] == id)["body"] = input["body"]
        return {"success": True}

    def fault_expired_token(self, request):
        error = {"message": "Authentication required", "extensions": {"code": "AUTHENTICATION_ERROR"}}
        return Response({"errors": [error]}, self.refusal_status)

    def fault_rate_limit(self, request):
        return Response({"errors": [{"message": "Slow down", "extensions": {"code": "RATELIMITED"}}]}, 400)

    def fault_operation_limit(self, request):
        response = self.fault_rate_limit(request)
        quota = {"Name": "commentCreate", "Requests-Limit": 9, "Requests-Remaining": 0}
        quota["Requests-Reset"] = now_ms() + 600_000
        response.headers = {f"X-RateLimit-Endpoint-{name}": str(value) for name, value in quota.items()}
        return response

    def fault_status_429(self, request):
        return super().fault_rate_limit(request)

    def fault_partial_data(self, request):
        page = {"nodes": [], "pageInfo": {"hasNextPage": False, "endCursor": None}}
        return Response({"data": {"issues": page}, "errors": [{"message": "Internal server error"}]})

    def fault_bad_cursor(self, request):
        response = self.serve(request)
        response.body["data"]["issues"]["pageInfo"]["endCursor"] = None
        return response


class Linear(Backend):
    name = pack = "linear"
    person = "Test account"
    faults = (*FAULTS, "status_429", "partial_data")
    raw_comments = creates = True
    review_state = "In Review"

    def __init__(self, folder):
        super().__init__(folder)
        self.server = LinearServer(self.secret)
        self._patches = pytest.MonkeyPatch()
        self._patches.setattr(files, "STORAGE", self.server.storage.url)

    def close(self):
        self._patches.undo()
        super().close()
        self.server.storage.close()

    def config(self):
        access = {"api_key": self.secret, "endpoint": f"{self.server.url}/graphql"}
        return {"provider": "linear", "project_slugs": [self.server.projects[0]["slugId"]], **access}

    def seed(self, title, state="Todo", description="", **fields):
        issue = self.server.add_issue(title, state, description=description, **fields)
        return Ref(issue["id"], issue["identifier"])

    def move(self, issue_id, state):
        self.server.issue(issue_id)["state"] = self.server.states[state]

    def state(self, issue_id):
        return self.server.issue(issue_id)["state"]["name"]

    def delete(self, issue_id):
        self.server.issue(issue_id).update(trashed=True, archivedAt=iso(now_ms()))

    def block(self, issue_id, by, kind="blocks"):
        self.server.issue(issue_id)["inverseRelations"].append({"type": kind, "issue": self.server.issue(by)})

    def label(self, issue_id, *labels):
        self.server.issue(issue_id)["labels"] += [{"id": str(uuid.uuid4()), "name": name} for name in labels]

    def parent(self, issue_id):
        return (self.server.issue(issue_id).get("parent") or {}).get("id")

    def spoil(self, issue_id):
        self.server.issue(issue_id)["state"] = self.server.states["Todo"] | {"type": "brand-new"}

    def person_comments(self, issue_id, text):
        return self.server.add_comment(issue_id, text)

    def upload(self, issue_id, name, content, by=None):
        url = self.server.store(content)
        embed = f'<linear-embed node-type="file">{json.dumps({"href": url, "name": name})}</linear-embed>'
        text = f"![{name}]({url})" if name.endswith(".png") else embed
        if not by:
            self.server.issue(issue_id)["description"] += text
        else:
            author = {"user": None, "externalUser": {"name": "Visitor"}} if by == "outsider" else {}
            self.server.add_comment(issue_id, sign(text) if by == "agent" else text, **author)
        return text

    def person_edits(self, issue_id, comment, text):
        comment["body"] = text

    def comments(self, issue_id):
        return [comment["body"] for comment in reversed(self.server.issue(issue_id)["comments"])]

    def set_clock(self):
        self.server.clock = itertools.count(max(now_ms(), next(self.server.clock)))

    def raw_comment_call(self, issue_id, text):
        query = "mutation ($input: CommentCreateInput!) { commentCreate(input: $input) { success } }"
        return "linear_graphql", {"query": query, "variables": {"input": {"issueId": issue_id, "body": text}}}

    def create_calls(self, title):
        query = "mutation ($input: IssueCreateInput!) { issueCreate(input: $input) { success } }"
        return [("linear_graphql", {"query": query, "variables": {"input": {"teamId": "team", "title": title}}})]

    def other_calls(self, issue_id):
        return [("linear_graphql", {"query": "{ viewer { id } }", "variables": None})]

    def is_write(self, request):
        return request.json["query"].startswith("mutation")

    def quiet_poll_budget(self, issues, running):
        return -(-issues // 50) + -(-running // 50)
