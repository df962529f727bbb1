"""A stand-in for GitHub Enterprise Server. REST requests and replies are checked against GitHub's OpenAPI file."""

import hashlib
import json
import time
from base64 import b64decode
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from urllib.parse import urlencode

import jwt

from tests.support.forges.github.graph import WEB, Graph, progress
from tests.support.forges.github.repository import Repository
from tests.support.forges.github.shapes import completed
from tests.support.trackers import openapi
from tests.support.trackers.standin import Response, StandIn, route

REST, GRAPHQL, STORAGE = "/api/v3", "/api/graphql", "/storage/"
APP_ID, INSTALLATION = "4242", 77
MAX_TITLE, MAX_TEXT = 256, 65_536
ROUTES = {
    "GET /repos/*/*/installation": "apps_get_repo_installation",
    "POST /app/installations/*/access_tokens": "apps_create_installation_access_token",
    "GET /repos/*/*/collaborators/*/permission": "repos_get_collaborator_permission_level",
    "GET /repos/*/*/branches/*": "repos_get_branch",
    "GET /repos/*/*/rules/branches/*": "repos_get_branch_rules",
    "GET /repos/*/*/pulls": "pulls_list",
    "POST /repos/*/*/pulls": "pulls_create",
    "PATCH /repos/*/*/pulls/*": "pulls_update",
    "POST /repos/*/*/issues/*/comments": "issues_create_comment",
    "POST /repos/*/*/pulls/*/comments/*/replies": "pulls_create_reply_for_review_comment",
    "PUT /repos/*/*/pulls/*/merge": "pulls_merge",
    "PUT /repos/*/*/pulls/*/merge-async": "pulls_merge_async",
    "GET /repos/*/*/pulls/*/merge-async/*": "pulls_get_merge_async_result",
    "GET /repos/*/*/commits/*/check-runs": "checks_list_for_ref",
    "GET /repos/*/*/commits/*/status": "repos_get_combined_status_for_ref",
    "GET /repos/*/*/actions/runs": "actions_list_workflow_runs_for_repo",
    "GET /repos/*/*/actions/runs/*/jobs": "actions_list_jobs_for_workflow_run",
    "GET /repos/*/*/actions/jobs/*/logs": "actions_download_job_logs_for_workflow_run",
}


class Refused(Exception):
    """Its arguments are the status and the message."""


def invalid(message):
    errors = [{"resource": "PullRequest", "code": "custom", "message": message}]
    return Response({"message": "Validation Failed", "documentation_url": WEB, "errors": errors}, 422)


class GitHubServer(StandIn):
    is_archived = False
    has_async_merge = True
    holds_merges = False  # Otherwise an asynchronous merge is over by the next request.
    rules_refusal = None  # The arguments of a `Refused`.
    app_key = None  # The public key of the App, if it is installed.

    def __init__(self, name, secret):
        self.name, self.repository = name, Repository()
        self.tokens = {secret: float("inf")}  # Each with its end.
        self.lacks = set()  # The permissions that the tokens don't have.
        self.graph = Graph(self)
        self._api = openapi.load("github.openapi.json")
        self._running_merges, self._merge_results = {}, {}  # By the pull request's number.
        self.spent = 0  # Of the REST quota.
        super().__init__()

    def handle(self, request):
        while self._running_merges and not self.holds_merges:
            number, asked = self._running_merges.popitem()
            self._merge_results[number] = self._finish_merge(self._pull(number), asked)
        if request.path.startswith(STORAGE):
            return self._stored_log(request)
        if request.path == f"/{self.name}.git/info/refs":
            return self._start_of_push(request)
        assert request.headers["X-GitHub-Api-Version"] == "2022-11-28"
        is_for_app = request.path.endswith(("/installation", "/access_tokens"))
        token = request.headers["Authorization"].removeprefix("Bearer ")
        if not (self._is_app(token) if is_for_app else self._is_current(token)):
            return self.fault_expired_token(request)
        if request.path == GRAPHQL:
            body = self.graph.answer(request.json["query"], request.json["variables"])
            return Response(body, 200, self._quota("graphql", 5000 - self.graph.points))
        assert request.path.startswith(REST)
        return self._conditional(request, self._rest(request))

    def _rest(self, request):
        query = {name: {"true": True, "false": False}.get(text, text) for name, text in request.query.items()}
        operation = self._api.check_request(replace(request, path=request.path.removeprefix(REST), query=query))
        method, values = route(ROUTES, request, REST)
        try:
            if request.path.startswith(f"{REST}/repos/"):
                owner, name, *values = values
                if f"{owner}/{name}" != self.name:
                    raise Refused(404, "Not Found")
            response = getattr(self, method)(request, *values)
        except Refused as refusal:
            response = Response({"message": refusal.args[1]}, refusal.args[0])
            self._api.check_response(operation, response, if_listed=True)  # The specification lists few refusals.
            return response
        self._api.check_response(operation, response)
        return response

    def _conditional(self, request, response):
        if (request.method, response.status) == ("GET", 200):
            etag = f'W/"{hashlib.sha256(json.dumps(response.body).encode()).hexdigest()}"'
            response = Response(None, 304) if request.headers["If-None-Match"] == etag else response
            response.headers["ETag"] = etag
        self.spent += response.status != 304
        response.headers |= self._quota("core", 5000 - self.spent)
        return response

    def _quota(self, resource, remaining):
        values = {"limit": 5000, "remaining": remaining, "reset": int(time.time() + 3600), "resource": resource}
        return {f"x-ratelimit-{name}": str(value) for name, value in values.items()}

    def _page(self, request, items, show=lambda item: item, key=None):
        size, page = min(100, int(request.query.get("per_page", 30))), int(request.query.get("page", 1))
        following = f'<{self.url}{request.path}?{urlencode(request.query | {"page": page + 1})}>; rel="next"'
        shown = list(map(show, items[(page - 1) * size : page * size]))
        headers = {"Link": following} if page * size < len(items) else {}
        return Response({"total_count": len(items), key: shown} if key else shown, 200, headers)

    # Credentials

    def _is_current(self, token):
        return time.time() < self.tokens.get(token, 0)

    def _is_app(self, proof):
        if not self.app_key:
            return True  # So that the route can say that it is not installed.
        try:
            claims = jwt.decode(proof, self.app_key, ["RS256"], options={"verify_iat": False}, issuer=APP_ID)
        except jwt.PyJWTError:
            return False
        return claims["iat"] <= time.time() < claims["exp"] <= time.time() + 600

    def _needs(self, permission):
        if permission in self.lacks:
            raise Refused(403, "Resource not accessible by personal access token")

    def apps_get_repo_installation(self, request):
        if not self.app_key:
            raise Refused(404, "Not Found")
        return Response(completed("installation", id=INSTALLATION))

    def apps_create_installation_access_token(self, request, installation):
        assert (int(installation), request.json) == (INSTALLATION, {"repositories": [self.name.split("/")[1]]})
        token, end = f"ghs_installation{self.repository.new_id()}", time.time() + 3600
        self.tokens[token] = end
        return Response({"token": token, "expires_at": f"{datetime.fromtimestamp(end, UTC):%Y-%m-%dT%H:%M:%SZ}"}, 201)

    def _start_of_push(self, request):
        assert (request.method, request.query) == ("GET", {"service": "git-receive-pack"})
        _, _, token = b64decode(request.headers["Authorization"].removeprefix("Basic ")).decode().partition(":")
        if not self._is_current(token):
            return Response(b"Invalid username or token.", 401)
        if "contents" in self.lacks or self.repository.roles["bot"] == "read":
            return Response(b"Write access to repository not granted.", 403)
        return Response(b"001f# service=git-receive-pack\n0000")

    def repos_get_collaborator_permission_level(self, request, login):
        if login not in self.repository.roles:
            raise Refused(404, f"{login} is not a user")
        role = self.repository.roles[login]
        return Response(completed("repository-collaborator-permission", permission=role, role_name=role))

    # Branches

    def repos_get_branch(self, request, branch):
        if branch not in self.repository.branches:
            raise Refused(404, "Branch not found")
        names = list(self.repository.rules_of(branch).classic_checks)
        checks = {"contexts": names, "checks": [{"context": name, "app_id": None} for name in names]}
        checks["enforcement_level"] = "non_admins" if names else "off"
        protection = {"enabled": bool(names), "required_status_checks": checks}
        commit = {"sha": self.repository.branches[branch]}
        return Response(completed("branch-with-protection", name=branch, commit=commit, protection=protection))

    def repos_get_branch_rules(self, request, branch):
        if self.rules_refusal:
            raise Refused(*self.rules_refusal)
        rules = self.repository.rules_of(branch)

        def rule(name):
            parameters = {"strict_required_status_checks_policy": rules.up_to_date}
            parameters["required_status_checks"] = [{"context": name}]
            return {"type": "required_status_checks", "parameters": parameters}

        return self._page(request, [{"type": "deletion"}, *map(rule, rules.ruleset_checks)])

    # Pull requests

    def _pull(self, number):
        if int(number) not in self.repository.pulls:
            raise Refused(404, "Not Found")
        return self.repository.pulls[int(number)]

    def _pull_record(self, pull, schema="pull-request"):
        head = {"ref": pull.branch, "sha": pull.head, "repo": {"id": 2 if pull.is_from_fork else 1}}
        state, base = "open" if pull.state == "OPEN" else "closed", {"ref": pull.base, "repo": {"id": 1}}
        return completed(schema, number=pull.number, state=state, head=head, base=base)

    def pulls_list(self, request):
        """Forks count as the owner's own here, which is the hard case for the filter `head`."""
        state, owner = request.query.get("state", "open"), self.name.split("/")[0]
        head = request.query["head"] if ":" in request.query.get("head", "") else None  # Otherwise it is ignored.
        found = [
            pull
            for pull in reversed(self.repository.pulls.values())
            if state in ("all", "open" if pull.state == "OPEN" else "closed")
            and head in (None, f"{owner}:{pull.branch}")
            and request.query.get("base") in (None, pull.base)
        ]
        return self._page(request, found, partial(self._pull_record, schema="pull-request-simple"))

    def pulls_create(self, request):
        self._needs("pull_requests")
        repo, new = self.repository, request.json
        branch, base, body = new["head"], new["base"], new.get("body", "")
        if not {branch, base} <= set(repo.branches):
            return invalid("The head or the base is not a branch")
        if repo.contains(repo.branches[base], repo.branches[branch]):
            return invalid(f"No commits between {base} and {branch}")
        others = [(pull.branch, pull.base, pull.state, pull.is_from_fork) for pull in repo.pulls.values()]
        if (branch, base, "OPEN", False) in others:
            return invalid(f"A pull request already exists for acme:{branch}.")
        if len(new["title"]) > MAX_TITLE or len(body) > MAX_TEXT:
            return invalid("The title or the body is too long")
        pull = repo.open(branch, base, title=new["title"], body=body, is_draft=new.get("draft", False))
        return Response(self._pull_record(pull), 201)

    def pulls_update(self, request, number):
        pull, base = self._pull(number), request.json["base"]
        if pull.state != "OPEN" or base not in self.repository.branches:
            return invalid("The base can't be changed to that branch")
        pull.base = base
        return Response(self._pull_record(pull))

    def issues_create_comment(self, request, number):
        if len(request.json["body"]) > MAX_TEXT:
            return invalid("Body is too long (maximum is 65536 characters)")
        comment = self.repository.comment(self._pull(number), "bot", request.json["body"])
        return Response(completed("issue-comment", id=int(comment["fullDatabaseId"]), body=comment["body"]), 201)

    def pulls_create_reply_for_review_comment(self, request, number, first_comment):
        pull = self._pull(number)
        thread = next((each for each in pull.threads if each["comments"][0]["fullDatabaseId"] == first_comment), None)
        if not thread:
            raise Refused(404, "Parent comment not found")
        comment = self.repository.reply(pull, thread, "bot", request.json["body"])
        fields = {"id": int(comment["fullDatabaseId"]), "body": comment["body"]}
        return Response(completed("pull-request-review-comment", **fields), 201)

    # Merging

    def pulls_merge(self, request, number):
        """It lets an admin past the rules without being asked to."""
        pull, repo = self._pull(number), self.repository
        if objection := repo.objection(pull, request.json.get("sha"), bypass=True):
            raise Refused(409 if "Head branch" in objection else 405, objection)
        if repo.rules_of(pull.base).queue and repo.roles["bot"] != "admin":
            raise Refused(405, "Changes must be made through the merge queue")
        repo.merge(pull, **request.json)
        return Response({"sha": pull.merge_commit, "merged": True, "message": "Pull Request successfully merged"})

    def pulls_merge_async(self, request, number):
        if not self.has_async_merge:
            raise Refused(404, "Not Found")
        pull, asked = self._pull(number), request.json
        if asked.get("merge_action") == "merge_queue":
            assert not {"merge_method", "commit_title", "commit_message"} & set(asked), "only for a direct merge"
        if pull.state == "MERGED" or pull.is_queued:
            return Response(self._merge_result(pull))
        if pull.state == "CLOSED" or pull.is_draft:
            return Response({"status": "failed", "details": {"message": "Pull request is closed or a draft"}}, 400)
        if number in self._running_merges:
            return Response(self._merge_results[number], 409)
        details = {"message": "Accepted", "uuid": f"uuid-{number}", "expected_head_sha": asked.get("sha", pull.head)}
        details |= {key: asked.get(key, "default") for key in ("merge_method", "merge_action")}
        self._running_merges[number], self._merge_results[number] = asked, {"status": "pending", "details": details}
        return Response(self._merge_results[number], 202)

    def pulls_get_merge_async_result(self, request, number, uuid):
        assert uuid == f"uuid-{number}"
        return Response(self._merge_results[number])

    def _finish_merge(self, pull, asked):
        """The background work, which is where the rules are checked."""
        repo = self.repository
        if objection := repo.objection(pull, asked.get("sha"), asked.get("bypass_rules", False)):
            return {"status": "failed", "details": {"message": objection}}
        if repo.rules_of(pull.base).queue:
            repo.enqueue(pull)
        else:
            repo.merge(pull, **asked)
        return self._merge_result(pull)

    def _merge_result(self, pull):
        if pull.is_queued:
            return {"status": "enqueued", "details": {"message": "Added to the merge queue"}}
        return {"status": "merged", "details": {"message": "Merged", "sha": pull.merge_commit}}

    # CI

    def checks_list_for_ref(self, request, commit):
        self._needs("checks")
        attempts = [attempt for suite in self.repository.suites_of(commit) for attempt in suite.latest]
        return self._page(request, attempts, partial(self._job_record, schema="check-run"), "check_runs")

    def repos_get_combined_status_for_ref(self, request, commit):
        self._needs("statuses")
        assert commit not in self.repository.statuses, "Lorenz asks here only to try the permission"
        return Response(completed("combined-commit-status", state="pending", sha=commit))

    def actions_list_workflow_runs_for_repo(self, request):
        self._needs("actions")
        wanted = request.query.get("head_sha")
        runs = [run for run in reversed(self.repository.suites) if run.workflow and wanted in (None, run.commit)]
        return self._page(request, runs, self._run_record, "workflow_runs")

    def actions_list_jobs_for_workflow_run(self, request, run_id):
        self._needs("actions")
        run = next(suite for suite in self.repository.suites if suite.id == int(run_id))
        attempts = run.attempts if request.query.get("filter") == "all" else run.latest
        return self._page(request, attempts, self._job_record, "jobs")

    def _run_record(self, run):
        workflow_id = next(suite.id for suite in self.repository.suites if suite.workflow == run.workflow)
        fields = {"name": run.workflow, "workflow_id": workflow_id, "event": run.event, "head_sha": run.commit}
        fields |= {"updated_at": run.updated_at, "html_url": f"{WEB}/actions/runs/{run.id}"}
        return completed("workflow-run", id=run.id, **fields, **_rest_progress(run.result))

    def _job_record(self, attempt, schema="job"):
        number = attempt["id"]
        fields = {"id": number, "node_id": f"CR_{number}", "name": attempt["name"], "html_url": f"{WEB}/runs/{number}"}
        return completed(schema, **fields, **_rest_progress(attempt["result"]))

    def actions_download_job_logs_for_workflow_run(self, request, job_id):
        self._needs("actions")
        attempt = self.repository.attempt(int(job_id))
        if not attempt or attempt["log"] is None:
            raise Refused(410 if attempt else 404, "No log")
        return Response(None, 302, {"Location": f"{self.url}{STORAGE}{job_id}?sig=signed-address"})

    def _stored_log(self, request):
        assert "Authorization" not in request.headers, "the file storage must not get the credential"
        lines = self.repository.attempt(int(request.path.removeprefix(STORAGE)))["log"].splitlines(keepends=True)
        text = "\ufeff" + "".join(f"2026-03-01T12:00:00.1234567Z {line}" for line in lines)
        return Response(text.encode(), 200, {"Content-Type": "text/plain"})

    # Faults

    def fault_partial_page(self, request):
        del request.headers["If-None-Match"]  # Or there would be no body to cut.
        return super().fault_partial_page(request)

    def fault_rate_limit(self, request):
        if request.path.startswith(STORAGE):
            return super().fault_rate_limit(request)
        if request.path == GRAPHQL:
            errors = [{"type": "RATE_LIMITED", "message": "API rate limit exceeded"}]
            return Response({"errors": errors}, 200, {"Retry-After": "0"})
        return Response({"message": "You have exceeded a secondary rate limit."}, 403, {"Retry-After": "0"})

    def fault_spent_quota(self, request):
        errors = [{"type": "RATE_LIMITED", "message": "API rate limit exceeded"}]
        return Response({"errors": errors}, 200, self._quota("graphql", 0))

    def fault_partial_answer(self, request):
        """GraphQL gives what it has, and names the rest in `errors`."""
        if request.path != GRAPHQL:
            return self.fault_server_error(request)
        errors = [{"message": "Something went wrong while executing your query."}]
        return Response(self.serve(request).body | {"errors": errors})


def _rest_progress(result):
    return {key: value and value.lower() for key, value in progress(result).items()}
