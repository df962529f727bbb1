"""Jira Cloud's REST API. Requests and replies are checked against its OpenAPI file and the ADF schema.

The copy at hand lacks `UNSPECIFIED_ROUTES`, and the route of attachments.
"""

import re
from base64 import b64encode

from tests.support import specs
from tests.support.trackers import openapi
from tests.support.trackers.jira.site import ME, Refused, Site, SiteBackend
from tests.support.trackers.standin import Response, StandIn, route

PAGE_SIZE = 50  # Less than Lorenz asks for, as Jira's may be.
UNSPECIFIED_ROUTES = {
    "POST /issueLink": "linkIssues",
    "GET /status": "getStatuses",
    "GET /status/*": "getStatus",
    "GET /issue/createmeta/*/issuetypes": "getIssueTypes",
    "GET /issue/createmeta/*/issuetypes/*": "getCreationScreen",
}


def is_internal(comment):
    return comment.get("properties") == [{"key": "sd.public.comment", "value": {"internal": True}}]


class RestServer(StandIn):
    """What Cloud and Data Center share. Each method in camel case serves the operation of that name."""

    root: str
    routes = UNSPECIFIED_ROUTES | {
        "GET /issue/*": "getIssue",
        "POST /issue": "createIssue",
        "GET /issue/*/transitions": "getTransitions",
        "POST /issue/*/transitions": "doTransition",
        "GET /issue/*/comment": "getComments",
        "POST /issue/*/comment": "addComment",
        "PUT /issue/*/comment/*": "updateComment",
        "GET /myself": "getCurrentUser",
        "GET /project/*/statuses": "getAllStatuses",
    }

    def run(self, request):
        operation, values = route(self.routes, request, self.root)
        try:
            return getattr(self, operation)(request, *values)
        except Refused as refusal:
            return Response(refusal.body, refusal.status)

    def listed(self, name, items, request):
        start = int(request.query.get("startAt", 0))
        page = items[start : start + PAGE_SIZE]
        return Response({name: page, "startAt": start, "maxResults": PAGE_SIZE, "total": len(items)})

    def file(self, number):
        file = self.site.files[number]
        return Response(file["bytes"], headers={"Content-Type": file["mimeType"]})

    def getIssue(self, request, name):
        return Response(self.site.record(self.site.get(name), request.query["fields"].split(",")))

    def createIssue(self, request):
        fields = request.json["fields"]
        if fields.pop("issuetype") not in ({"id": "1"}, {"name": self.site.shown("Task")}):
            raise Refused(400, "", {"issuetype": "Specify a valid issue type"})
        if (description := fields.pop("description", None)) is not None:
            self.check_text(description)
        project, account = fields.pop("project")["key"], self.account_of(fields.pop("assignee"))
        title, labels = fields.pop("summary"), fields.pop("labels", ())
        issue = self.site.create(project, title, description, labels, account, fields)
        return Response({"id": issue["id"], "key": issue["key"]}, 201)

    def getIssueTypes(self, request, project):
        kinds = [{"id": "1", "name": self.site.shown("Task"), "untranslatedName": "Task"}]
        return self.listed("issueTypes", kinds, request)

    def getCreationScreen(self, request, project, kind):
        screen = self.site.screens.get("create", {})
        return self.listed("fields", [field | {"fieldId": key} for key, field in screen.items()], request)

    def linkIssues(self, request):
        link = request.json
        self.site.link(link["type"]["name"], link["inwardIssue"]["key"], link["outwardIssue"]["key"])
        return Response(None, 201)

    def getTransitions(self, request, name):
        return Response({"transitions": self.site.transitions(name, request.query.get("expand"))})

    def doTransition(self, request, name):
        self.site.transition(name, request.json["transition"]["id"], request.json.get("fields"))
        return Response(None, 204)

    def getComments(self, request, name):
        hidden = () if request.query.get("expand") == "properties" else ("properties",)
        comments = [{k: v for k, v in each.items() if k not in hidden} for each in self.site.get(name)["comments"]]
        return RestServer.listed(self, "comments", comments, request)

    def addComment(self, request, name):
        self.check_text(request.json["body"])
        return Response(self.site.comment(name, request.json["body"], ME, is_internal(request.json)), 201)

    def updateComment(self, request, name, comment_id):
        self.check_text(request.json["body"])
        return Response(self.site.edit(name, comment_id, request.json["body"]))

    def getCurrentUser(self, request):
        return Response(ME)

    def getStatuses(self, request):
        return Response([self.site.status(name) | {"untranslatedName": name} for name in self.site.statuses()])

    def getAllStatuses(self, request, project):
        if project != "ENG":
            raise Refused(404, f"No project could be found with key '{project}'.")
        statuses = self.getStatuses(request).body
        return Response([{"id": "1", "name": "Task", "self": self.url, "subtask": False, "statuses": statuses}])

    def fault_anonymous_behind_a_proxy(self, request):
        return Response({"issues": []}) if request.method == "POST" else Response(None, 401)


class JiraServer(RestServer):
    root = "/rest/api/3"
    routes = RestServer.routes | {
        "POST /search/jql": "searchAndReconsileIssuesUsingJqlPost",
        "POST /issue/bulkfetch": "bulkFetchIssues",
    }

    def __init__(self, secret):
        self.site, self.unfetchable = Site(), set()
        self.media_url = None  # The other host that has the attachments, if a test starts one.
        self._api = openapi.load("jira-v3.openapi.json")
        self._credential = "Basic " + b64encode(f"mel@example.com:{secret}".encode()).decode()
        super().__init__()

    def handle(self, request):
        assert request.headers["Authorization"] == self._credential
        if file := re.fullmatch(rf"{self.root}/attachment/content/(\d+)", request.path):
            moved = Response(None, 303, {"Location": f"{self.media_url}/{file[1]}"})
            return moved if self.media_url else self.file(file[1])
        if route(self.routes, request, self.root)[0] in UNSPECIFIED_ROUTES.values():
            return self.run(request)
        operation = self._api.check_request(request)
        response = self.run(request)
        self._api.check_response(operation, response)
        return response

    def check_text(self, value):
        specs.validate(value, "adf.schema.json")

    def account_of(self, user):
        return user["accountId"]

    def searchAndReconsileIssuesUsingJqlPost(self, request):
        found, start = self.site.search(request.json["jql"]), int(request.json.get("nextPageToken", 0))
        end = start + min(request.json["maxResults"], PAGE_SIZE)
        page = {"issues": [self.site.record(issue, request.json["fields"]) for issue in found[start:end]]}
        return Response(page | ({"isLast": False, "nextPageToken": str(end)} if end < len(found) else {"isLast": True}))

    def bulkFetchIssues(self, request):
        names = request.json["issueIdsOrKeys"]
        assert 0 < len(names) <= 100
        found = {issue["id"]: issue for issue in map(self.site.find, names) if issue}
        issues = [self.site.record(found[id], request.json["fields"]) for id in sorted(found.keys() - self.unfetchable)]
        errors = [{"id": id, "errorMessage": "Try again"} for id in found.keys() & self.unfetchable]
        return Response({"issues": issues, "issueErrors": errors})

    def fault_bad_cursor(self, request):
        response = self.serve(request)
        if request.method == "POST":
            response.body |= {"isLast": False, "nextPageToken": str(PAGE_SIZE)}
        return response

    def fault_anonymous(self, request):
        """How Jira really treats an expired token, on the routes that strangers may use."""
        response = self.fault_anonymous_behind_a_proxy(request)
        response.headers["X-Seraph-LoginReason"] = "AUTHENTICATED_FAILED"
        return response


class Jira(SiteBackend):
    name = "jira"
    faults = (*SiteBackend.faults, "anonymous", "anonymous_behind_a_proxy")

    def __init__(self, folder):
        super().__init__(folder)
        self.server = JiraServer(self.secret)

    def config(self):
        access = {"base_url": self.server.url + "/", "email": "mel@example.com", "api_key": self.secret}
        return {"provider": "jira", "project_keys": ["ENG"], **access}

    def is_write(self, request):
        return request.method != "GET" and not request.path.endswith(("/search/jql", "/bulkfetch"))
