"""GitLab's REST API for one project's merge requests. A route or a parameter that it does not know is a violation."""

import re
from urllib.parse import unquote

from tests.support.forges.gitlab import graph
from tests.support.forges.gitlab.project import DEVELOPER, MAINTAINER, PROJECT_ID, REPORTER, Refused
from tests.support.trackers.standin import Response, StandIn

ROUTES = []
PROJECT = r"projects/[^/]+"
REQUEST = PROJECT + r"/merge_requests/(\d+)"
TRAIN = PROJECT + r"/merge_trains/merge_requests/(\d+)"


def route(method, pattern, parameters=""):
    """A handler gets the parameters, and the groups of the pattern. A list that it returns is paged."""

    def add(handler):
        ROUTES.append((method, re.compile(f"/api/v4/{pattern}"), set(parameters.split()), handler))
        return handler

    return add


def stamp(moment):
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def user_json(user):
    return {"id": user.id, "username": user.username, "state": user.state}


def page_of(rows, fields):
    size, page = min(int(fields.get("per_page", 20)), 100), int(fields.get("page", 1))
    following = str(page + 1) if len(rows) > page * size else ""
    return Response(rows[(page - 1) * size : page * size], headers={"X-Page": str(page), "X-Next-Page": following})


class GitLabStandIn(StandIn):
    def __init__(self, project, token):
        super().__init__()
        self.project, self.token, self.user = project, token, project.users["bot"]
        self.scopes = ["api"]
        self.tells_approval_times = True  # Older releases don't.

    def handle(self, request):
        if request.headers.get("PRIVATE-TOKEN") != self.token:
            return self.fault_expired_token(request)
        if (request.method, request.path) == ("POST", "/api/graphql"):
            return Response(graph.answer(self.project, **request.json))
        if request.method != "GET" and "api" not in self.scopes:
            return Response({"error": "insufficient_scope"}, 403)
        named = re.match(r"/api/v4/projects/([^/]+)", request.path)
        if named and unquote(named[1]) != self.project.path:
            return Response({"message": "404 Project Not Found"}, 404)
        for method, pattern, parameters, handler in ROUTES:
            if method == request.method and (match := pattern.fullmatch(request.path)):
                fields = request.query | (request.json or {})
                assert set(fields) <= parameters | {"page", "per_page"}, f"GitLab ignores some of {list(fields)}"
                try:
                    found = handler(self, fields, *map(unquote, match.groups()))
                except Refused as refusal:
                    return Response({"message": refusal.message}, refusal.status)
                if isinstance(found, list):
                    return page_of(found, fields)
                return found if isinstance(found, Response) else Response(found, 201 if method == "POST" else 200)
        raise AssertionError("no such route")

    def fault_expired_token(self, request):
        return Response({"error": "invalid_token", "error_description": "Token is expired."}, 401)

    def fault_bad_cursor(self, request):
        response = self.serve(request)
        if response.headers.get("X-Next-Page"):
            response.headers["X-Next-Page"] = response.headers["X-Page"]
        return response

    def need(self, level, status=403):
        if (self.user.level or 0) < level:
            raise Refused(status, "401 Unauthorized" if status == 401 else "403 Forbidden")

    def one(self, rows, what=""):
        for row in rows:
            return row
        raise Refused(404, f"404 {what} Not Found" if what else "404 Not found")

    def request(self, iid):
        return self.one(each for each in self.project.requests.values() if each.iid == int(iid))

    def web_url(self, path):
        return f"{self.url}/{self.project.path}/-/{path}"

    # The project and its people

    @route("GET", "user")
    def own_user(self, _):
        return user_json(self.user)

    @route("GET", "personal_access_tokens/self")
    def own_token(self, _):
        return {"scopes": self.scopes}

    @route("GET", r"users/(\d+)")
    def other_user(self, _, user_id):
        user = self.one((each for each in self.project.users.values() if each.id == int(user_id)), "User")
        return user_json(user) | {"bot": user.bot}

    @route("GET", PROJECT + r"/members/all/(\d+)")
    def member(self, _, user_id):
        user = self.one(each for each in self.project.users.values() if each.id == int(user_id) and each.level)
        return user_json(user) | {"access_level": user.level}

    @route("GET", PROJECT)
    def settings(self, _):
        return {"id": PROJECT_ID, "default_branch": "main", **self.project.settings}

    @route("GET", PROJECT + "/repository/branches/([^/]+)")
    def branch(self, _, name):
        is_protected = self.one((each for each in self.project.branches if each == name), "Branch") == "main"
        return {
            "protected": is_protected,
            "can_push": (self.user.level or 0) >= (MAINTAINER if is_protected else DEVELOPER),
            "developers_can_merge": is_protected and self.project.merge_level == DEVELOPER,
        }

    @route("GET", PROJECT + "/repository/commits/([^/]+)", "stats")
    def commit(self, _, sha):
        return {"parent_ids": self.one((each for key, each in self.project.parents.items() if key == sha), "Commit")}

    # Merge requests

    def request_json(self, request):
        pipelines = self.project.pipelines_of(request)
        return {
            "iid": request.iid,
            "web_url": self.web_url(f"merge_requests/{request.iid}"),
            "state": request.state,
            "source_branch": request.source,
            "target_branch": request.target,
            "source_project_id": request.source_project_id,
            "target_project_id": PROJECT_ID,
            "sha": request.sha,
            "draft": request.is_draft,
            "detailed_merge_status": self.project.merge_status(request),
            "squash": request.squash,
            "merge_when_pipeline_succeeds": request.on_train,
            "merge_commit_sha": request.merge_commit,
            "squash_commit_sha": request.squash_commit,
            "head_pipeline": self.pipeline_json(pipelines[0]) if pipelines else None,  # Of whichever commit.
        }

    @route("GET", PROJECT + "/merge_requests", "state source_branch target_branch iids with_merge_status_recheck")
    def list_requests(self, fields):
        found = [
            each
            for each in reversed(self.project.requests.values())
            if fields.get("state", "all") in ("all", each.state)
            and fields.get("source_branch", each.source) == each.source
            and fields.get("target_branch", each.target) == each.target
            and ("iids" not in fields or str(each.iid) in fields["iids"].split(","))
        ]
        if fields.get("with_merge_status_recheck") == "true":
            for each in page_of(found, fields).body:
                each.status = None if each.status == "unchecked" else each.status
        return [self.request_json(each) for each in found]

    @route("POST", PROJECT + "/merge_requests", "source_branch target_branch title description remove_source_branch")
    def create(self, fields):
        self.need(DEVELOPER)
        texts = fields["title"], fields.get("description", "")
        request = self.project.open(self.user, fields["source_branch"], fields["target_branch"], *texts)
        request.remove_source_branch = fields.get("remove_source_branch", request.remove_source_branch)
        return self.request_json(request)

    @route("GET", REQUEST)
    def show(self, _, iid):
        return self.request_json(self.request(iid))

    @route("PUT", REQUEST, "target_branch squash description")
    def edit(self, fields, iid):
        self.need(DEVELOPER)
        request = self.request(iid)
        request.squash = fields.get("squash", request.squash)
        if "target_branch" in fields:
            self.project.retarget(request, fields["target_branch"])
        if "description" in fields:
            request.description = self.project.run_quick_actions(request, self.user, fields["description"])
        return self.request_json(request)

    def admit_merge(self, fields, iid, refusal):
        request = self.request(iid)
        self.need(self.project.merge_level, 401)
        if fields.get("sha", request.sha) != request.sha:
            raise Refused(409, f"SHA does not match HEAD of source branch: {request.sha}")
        request.squash = fields.get("squash") or request.squash  # False is taken for absent.
        if self.project.merge_status(request) != "mergeable":
            raise refusal
        return request

    @route(
        "PUT", REQUEST + "/merge", "sha squash merge_commit_message squash_commit_message should_remove_source_branch"
    )
    def merge(self, fields, iid):
        """It passes a merge train by, as "Merge immediately" does."""
        request = self.admit_merge(fields, iid, Refused(405, "405 Method Not Allowed"))
        request.remove_source_branch = fields.get("should_remove_source_branch", request.remove_source_branch)
        request.commit_message = fields.get("squash_commit_message" if request.squash else "merge_commit_message")
        self.project.land(request)
        return self.request_json(request)

    @route("POST", TRAIN, "sha squash")
    def join_train(self, fields, iid):
        assert self.project.settings.get("merge_trains_enabled"), "the project has no merge trains"
        self.project.join_train(self.admit_merge(fields, iid, Refused(400, "Failed to merge")), self.user)
        return Response([self.car(fields, iid)], 201)

    @route("GET", TRAIN)
    def car(self, _, iid):
        assert self.project.settings.get("merge_trains_enabled"), "the project has no merge trains"
        if not self.request(iid).on_train:
            raise Refused(404, "404 Merge Train Merge Request Not Found")
        return {"id": int(iid), "status": "fresh"}

    @route("GET", REQUEST + "/versions")
    def versions(self, _, iid):
        versions = reversed(self.request(iid).versions)
        return [{"id": each.id, "head_commit_sha": each.sha, "created_at": stamp(each.at)} for each in versions]

    # Notes and reviews

    def note_json(self, note, discussion):
        fields = {"id": note.id, "body": note.body, "author": user_json(note.author), "created_at": stamp(note.at)}
        fields |= {"system": note.system, "internal": note.internal, "resolvable": discussion.is_thread}
        fields |= {"resolved": discussion.resolved} if discussion.is_thread else {}
        return fields | ({"position": discussion.position} if discussion.position else {})

    @route("GET", REQUEST + "/discussions")
    def discussions(self, _, iid):
        return [
            {
                "id": each.id,
                "individual_note": not each.is_thread,
                "notes": [self.note_json(n, each) for n in each.notes],
            }
            for each in self.request(iid).discussions
        ]

    @route("POST", REQUEST + "/notes", "body")
    @route("POST", REQUEST + "/discussions/([^/]+)/notes", "body")
    def add_note(self, fields, iid, thread=None):
        request = self.request(iid)
        discussion = thread and self.one((each for each in request.discussions if each.id == thread), "Discussion")
        if "\0" in fields["body"]:
            raise Refused(400, "400 Bad request")
        text = self.project.run_quick_actions(request, self.user, fields["body"])
        if not text:
            return Response({"commands_changes": {}, "summary": []}, 202)
        discussion = self.project.add_note(request, self.user, text, discussion)
        return self.note_json(discussion.notes[-1], discussion)

    @route("GET", REQUEST + "/approvals")
    def approvals(self, _, iid):
        given = [
            {"user": user_json(self.project.users[name])}
            | ({"approved_at": stamp(at)} if self.tells_approval_times else {})
            for name, at in self.request(iid).approvals.items()
        ]
        return {"approved": len(given) >= self.project.required_approvals, "approved_by": given}

    @route("GET", REQUEST + "/reviewers")
    def reviewers(self, _, iid):
        states = self.request(iid).reviewers.items()
        return [{"user": user_json(self.project.users[name]), "state": state} for name, state in states]

    # CI

    def pipeline_json(self, pipeline):
        fields = {key: getattr(pipeline, key) for key in ("id", "project_id", "sha", "ref", "status", "source")}
        return fields | {"web_url": self.web_url(f"pipelines/{pipeline.id}")}

    def job_json(self, job):
        fields = {"id": job.id, "name": job.name, "status": job.status, "allow_failure": job.allow_failure}
        if job.kind == "external":
            return fields | {"description": f"{job.name} is {job.status}", "target_url": f"{self.url}/ci/{job.id}"}
        if job.kind == "bridge":
            fields["downstream_pipeline"] = job.downstream and self.pipeline_json(job.downstream)
        fields |= {"failure_reason": "script_failure"} if job.status == "failed" else {}
        return fields | {"web_url": self.web_url(f"jobs/{job.id}")}

    @route("GET", PROJECT + "/pipelines")
    def pipelines(self, _):
        self.need(REPORTER)
        return [self.pipeline_json(each) for each in reversed(self.project.pipelines)]

    @route("GET", REQUEST + "/pipelines")
    def request_pipelines(self, _, iid):
        return [self.pipeline_json(each) for each in self.project.pipelines_of(self.request(iid))]

    @route("GET", PROJECT + r"/pipelines/(\d+)/(jobs|bridges)")
    def jobs(self, _, pipeline_id, listing):
        if self.project.settings["builds_access_level"] == "disabled":
            raise Refused(403, "403 Forbidden")
        wanted, kind = (int(pipeline_id), PROJECT_ID), "build" if listing == "jobs" else "bridge"
        pipeline = self.one(each for each in self.project.pipelines if (each.id, each.project_id) == wanted)
        return [self.job_json(job) for job in reversed(pipeline.jobs.values()) if job.kind == kind]

    @route("GET", PROJECT + "/repository/commits/([^/]+)/statuses", "stage")
    def statuses(self, fields, sha):
        """GitLab's own jobs are among them, unless the stage leaves them out."""
        jobs = [job for each in self.project.pipelines if each.sha == sha for job in each.jobs.values()]
        return [self.job_json(job) for job in jobs if job.kind == "external" or fields.get("stage") != "external"]

    @route("GET", PROJECT + r"/jobs/(\d+)/trace")
    def trace(self, _, job_id):
        jobs = (job for each in self.project.pipelines for job in each.jobs.values() if job.kind == "build")
        return Response(
            self.one(job for job in jobs if job.id == int(job_id)).trace, 200, {"Content-Type": "text/plain"}
        )
