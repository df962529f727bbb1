"""Jira Data Center's REST API, under a context path. No specification of it is at hand to check this against."""

import html
import re
from urllib.parse import unquote

from tests.support.trackers.jira.backend import PAGE_SIZE, Jira, RestServer
from tests.support.trackers.jira.site import ADA, ME, Refused, Site, SiteBackend
from tests.support.trackers.standin import Response

USER_NAMES = {ME["accountId"]: "mel", ADA["accountId"]: "ada"}
CLOUD_ONLY = ("accountId", "accountType", "jsdPublic", "untranslatedName")


def as_data_center(value):
    """A user has a name in place of an account id, and no type."""
    if isinstance(value, list):
        return list(map(as_data_center, value))
    if not isinstance(value, dict):
        return value
    user = {"name": USER_NAMES.get(value["accountId"], value["accountId"])} if "accountId" in value else {}
    return user | {key: as_data_center(part) for key, part in value.items() if key not in CLOUD_ONLY}


class DataCenterServer(RestServer):
    root = "/jira/rest/api/2"
    routes = RestServer.routes | {"POST /search": "search"}

    def __init__(self, secret):
        self.site, self.unindexed, self._secret = Site(), set(), secret
        super().__init__()

    def handle(self, request):
        if request.headers["Authorization"] != f"Bearer {self._secret}":
            return self.fault_anonymous(request)
        if file := re.fullmatch(r"/jira/secure/attachment/(\d+)/([^/]+)", request.path):
            assert self.site.files[file[1]]["filename"] == unquote(file[2])
            return self.file(file[1])
        response = self.run(request)
        response.body = as_data_center(response.body)
        return response

    def check_text(self, value):
        assert isinstance(value, str)

    def account_of(self, user):
        return next(account for account, name in USER_NAMES.items() if user == {"name": name})

    def listed(self, _name, items, request):
        return super().listed("values", items, request)

    def search(self, request):
        body, start = request.json, request.json["startAt"]
        assert isinstance(body["validateQuery"], bool)
        jql = re.sub(r'assignee = "(mel|ada)"', r'assignee = "557058:\1"', body["jql"])
        found = [issue for issue in self.site.search(jql, body["validateQuery"]) if issue["id"] not in self.unindexed]
        page = [self.site.record(issue, body["fields"]) for issue in found[start : start + PAGE_SIZE]]
        return Response({"startAt": start, "maxResults": PAGE_SIZE, "total": len(found), "issues": page})

    def getStatus(self, request, name):
        """By the name that is shown, or by the original one in its own letter case."""
        for original in self.site.statuses():
            if name in (original, self.site.status(original)["name"]):
                return Response(self.site.status(original))
        raise Refused(404, f"The status with id '{name}' does not exist")

    def fault_bad_cursor(self, request):
        response = self.serve(request)
        if request.method == "POST" and request.json["startAt"]:
            response.body["issues"] = []
        return response

    def fault_anonymous(self, request):
        response = super().fault_anonymous_behind_a_proxy(request)
        response.headers["X-AUSERNAME"] = "anonymous"
        return response


class JiraDataCenter(Jira):
    name = "jira-data-center"
    faults = (*SiteBackend.faults, "anonymous", "anonymous_behind_a_proxy")
    rich = staticmethod(str)

    def __init__(self, folder):
        SiteBackend.__init__(self, folder)
        self.server = DataCenterServer(self.secret)

    def config(self):
        access = {"base_url": f"{self.server.url}/jira", "api_key": self.secret}
        return {"provider": "jira", "project_keys": ["ENG"], **access}

    def comments(self, issue_id):
        return [html.unescape(re.sub(r"\\(\W|_)", r"\1", markup)) for markup in super().comments(issue_id)]

    def is_write(self, request):
        return request.method != "GET" and not request.path.endswith("/search")
