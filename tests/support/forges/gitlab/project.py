"""A GitLab project in memory. It behaves as GitLab's API docs and source say, since no GitLab runs in the tests."""

import itertools
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from hashlib import sha1

GUEST, REPORTER, DEVELOPER, MAINTAINER, OWNER = 10, 20, 30, 40, 50
PROJECT_ID, FORK_ID = 7, 8
DRAFT_TITLE = re.compile(r"\[draft\]|\(draft\)|draft:", re.IGNORECASE)
# Releases differ on what a code block or a quote protects, so here nothing does.
QUICK_ACTION = re.compile(
    r"^/(?P<name>approve|close|draft|merge|target_branch|title)(?: (?P<argument>.*))?(?:\s*\n|$)", re.I | re.M | re.A
)
UNFINISHED = {"created", "pending", "running"}


class Refused(Exception):
    def __init__(self, status, message):
        self.status, self.message = status, message


@dataclass
class User:
    id: int
    username: str
    level: int | None  # None: not a member.
    bot: bool = False
    state: str = "active"


@dataclass
class Job:
    id: int
    name: str
    status: str
    kind: str = "build"  # Or `bridge`, which starts another pipeline, or `external`, which is a commit status.
    allow_failure: bool = False
    trace: bytes = b""
    downstream: "Pipeline | None" = None


@dataclass
class Pipeline:
    id: int
    sha: str
    ref: str
    source: str
    source_sha: str  # The head that a merged-results pipeline tests. For any other, its own commit.
    updated_at: datetime
    project_id: int = PROJECT_ID
    own_status: str | None = None  # One that does not follow from its jobs.
    jobs: dict[str, Job] = field(default_factory=dict)  # The latest attempt of each.

    @property
    def status(self):
        if self.own_status:
            return self.own_status
        jobs = self.jobs.values()
        ignored = [job for job in jobs if job.allow_failure and job.status in ("failed", "canceled", "manual")]
        counted = {job.status for job in jobs if job not in ignored}
        if counted & UNFINISHED:
            return "running"
        has_run = "success" in counted or any(job.status != "manual" for job in ignored)
        worst = next((status for status in ("manual", "canceled", "failed") if status in counted), None)
        return worst or ("success" if has_run else "skipped")


@dataclass
class Note:
    id: int
    author: User
    body: str
    at: datetime
    system: bool = False
    internal: bool = False


@dataclass
class Discussion:
    id: str
    notes: list[Note]
    is_thread: bool = False
    resolved: bool = False
    position: dict | None = None


@dataclass
class Version:
    id: int
    sha: str
    at: datetime


@dataclass
class MergeRequest:
    iid: int
    source: str
    target: str
    title: str
    updated_at: datetime
    description: str = ""
    source_project_id: int = PROJECT_ID
    state: str = "opened"
    squash: bool = False
    remove_source_branch: bool = True  # The default of a new project.
    has_conflict: bool = False
    status: str | None = None  # A `detailed_merge_status` that a test has set.
    on_train: bool = False
    merge_commit: str | None = None
    squash_commit: str | None = None
    commit_message: str | None = None
    versions: list[Version] = field(default_factory=list)
    discussions: list[Discussion] = field(default_factory=list)
    approvals: dict[str, datetime] = field(default_factory=dict)  # A push leaves them, as on the free tier.
    reviewers: dict[str, str] = field(default_factory=dict)

    @property
    def sha(self):
        return self.versions[-1].sha

    @property
    def is_draft(self):
        return bool(DRAFT_TITLE.match(self.title))

    @property
    def notes(self):
        return sorted((note for each in self.discussions for note in each.notes), key=lambda note: note.id)


class Project:
    def __init__(self, path):
        self.path = path
        self.now = datetime(2026, 3, 2, 9, tzinfo=UTC)
        self._ids = itertools.count(100)
        levels = {"owner": OWNER, "reviewer": DEVELOPER, "outsider": None, "bot": DEVELOPER, "review-bot": DEVELOPER}
        self.users = {name: User(self.new_id(), name, level, name == "review-bot") for name, level in levels.items()}
        self.parents = {}
        self.branches = {"main": self.commit()}
        self.requests: dict[int, MergeRequest] = {}
        self.pipelines: list[Pipeline] = []
        self.quick_actions = []  # Each one that has run.
        self.settings = {
            "archived": False,
            "merge_requests_access_level": "enabled",
            "builds_access_level": "enabled",
            "merge_method": "merge",
            "squash_option": "default_off",
            "only_allow_merge_if_pipeline_succeeds": False,
            "only_allow_merge_if_all_discussions_are_resolved": False,
        }
        self.required_approvals = 0
        self.merge_level = DEVELOPER  # Who may merge into main.

    def new_id(self):
        return next(self._ids)

    def tick(self, seconds=1):
        self.now += timedelta(seconds=seconds)
        return self.now

    # Git

    def commit(self, *parents):
        sha = sha1(str(self.new_id()).encode()).hexdigest()
        self.parents[sha] = list(parents)
        return sha

    def contains(self, commit, ancestor):
        return commit == ancestor or any(self.contains(parent, ancestor) for parent in self.parents[commit])

    def push(self, branch, start="main"):
        sha = self.branches[branch] = self.commit(self.branches.get(branch) or self.branches[start])
        for request in self.requests.values():
            if (request.source, request.source_project_id, request.state) == (branch, PROJECT_ID, "opened"):
                self.add_version(request, sha)
                if request.on_train:
                    self.drop_from_train(request, "source branch was updated")
        return sha

    # CI

    def add_pipeline(self, sha, ref, source="push", source_sha=None, **fields):
        self.pipelines.append(Pipeline(self.new_id(), sha, ref, source, source_sha or sha, self.tick(), **fields))
        return self.pipelines[-1]

    def branch_pipeline(self, sha, source="push"):
        """The commit's latest, or a new one."""
        known = [each for each in self.pipelines if each.sha == sha and each.source in ("push", source)]
        if known:
            return known[-1]
        holders = [name for name, tip in self.branches.items() if self.contains(tip, sha)]
        return self.add_pipeline(
            sha, next((name for name in holders if self.branches[name] == sha), holders[0]), source
        )

    def add_job(self, pipeline, name, status, **fields):
        before = pipeline.status
        job = pipeline.jobs[name] = Job(self.new_id(), name, status, **fields)
        if pipeline.status != before:
            pipeline.updated_at = self.tick()
        return job

    def pipelines_of(self, request):
        """The merge request's own come first, and then the newest."""
        own = [each for each in self.pipelines if each.ref.startswith(f"refs/merge-requests/{request.iid}/")]
        of_branch = [each for each in self.pipelines if each.ref == request.source]
        return [each for each in own[::-1] + of_branch[::-1] if each.source != "parent_pipeline"]

    def head_pipeline(self, request):
        return next((each for each in self.pipelines_of(request) if each.source_sha == request.sha), None)

    # Merge requests

    def open(self, user, source, target, title, description="", fork_sha=None):
        origin = FORK_ID if fork_sha else PROJECT_ID
        for other in self.requests.values():
            if (other.source, other.source_project_id, other.target, other.state) == (source, origin, target, "opened"):
                raise Refused(409, [f"Another open merge request already exists for this source branch: !{other.iid}"])
        if not title.strip() or len(title) > 255:
            raise Refused(400, {"title": ["must have 1 to 255 characters"]})
        if target not in self.branches or not (fork_sha or source in self.branches):
            raise Refused(400, {"base": ["The branch does not exist"]})
        iid = max(self.requests, default=0) + 1
        request = self.requests[iid] = MergeRequest(iid, source, target, title, self.tick(), source_project_id=origin)
        request.squash = self.settings["squash_option"] in ("default_on", "always")
        self.add_version(request, fork_sha or self.branches[source])
        request.description = self.run_quick_actions(request, user, description)
        return request

    def add_version(self, request, sha):
        request.updated_at = self.tick()
        request.versions.append(Version(self.new_id(), sha, self.now))

    def retarget(self, request, target):
        if target not in self.branches:
            raise Refused(400, {"target_branch": ["does not exist"]})
        request.target = target
        self.add_version(request, request.sha)

    def merge_status(self, request):
        """The first thing that blocks it."""
        settings, pipeline = self.settings, self.head_pipeline(request)
        must_pass, ci = settings["only_allow_merge_if_pipeline_succeeds"], pipeline and pipeline.status
        has_open_thread = any(each.is_thread and not each.resolved for each in request.discussions)
        is_behind = not self.contains(request.sha, self.branches[request.target])
        blockers = {
            "not_open": request.state != "opened",
            "draft_status": request.is_draft,
            "discussions_not_resolved": has_open_thread
            and settings["only_allow_merge_if_all_discussions_are_resolved"],
            "not_approved": len(request.approvals) < self.required_approvals,
            "conflict": request.has_conflict,
            "need_rebase": is_behind and settings["merge_method"] != "merge",
            "ci_still_running": must_pass and ci == "running",
            "ci_must_pass": must_pass and ci != "success",
        }
        return request.status or next((name for name, blocks in blockers.items() if blocks), "mergeable")

    def land(self, request):
        option, head = self.settings["squash_option"], request.sha
        base = self.branches[request.target]
        if option == "always" or (request.squash and option != "never"):
            head = request.squash_commit = self.commit(base)
        if self.settings["merge_method"] != "ff":
            head = request.merge_commit = self.commit(base, head)
        self.branches[request.target] = head
        request.state, request.on_train, request.updated_at = "merged", False, self.tick()
        if request.remove_source_branch and request.source_project_id == PROJECT_ID:
            del self.branches[request.source]

    def close(self, request):
        request.state, request.updated_at = "closed", self.tick()

    def join_train(self, request, user):
        request.on_train = True
        self.add_note(request, user, "started a merge train", system=True)

    def drop_from_train(self, request, reason):
        request.on_train = False
        text = f"removed this merge request from the merge train because {reason}. [Learn more](/help/ci)."
        self.add_note(request, self.users["bot"], text, system=True)

    # Notes and reviews

    def add_note(self, request, user, body, discussion=None, **fields):
        """Returns its discussion. A reply makes a thread of a plain comment."""
        note = Note(self.new_id(), user, body, self.tick(), **fields)
        if self.now - request.updated_at > timedelta(minutes=1):
            request.updated_at = self.now
        if discussion:
            discussion.is_thread = True
        else:
            discussion = Discussion(sha1(f"note {note.id}".encode()).hexdigest(), [])
            request.discussions.append(discussion)
        discussion.notes.append(note)
        return discussion

    def run_quick_actions(self, request, user, markdown):
        """Returns the text without them, which is what GitLab keeps."""

        def run(action):
            name, argument = action["name"].lower(), action["argument"]
            self.quick_actions.append(name)
            {
                "approve": lambda: self.approve(request, user),
                "close": lambda: self.close(request),
                "draft": lambda: setattr(request, "title", f"Draft: {request.title}"),
                "merge": lambda: self.merge_status(request) == "mergeable" and self.land(request),
                "target_branch": lambda: self.retarget(request, argument),
                "title": lambda: setattr(request, "title", argument),
            }[name]()
            return ""

        return QUICK_ACTION.sub(run, markdown.replace("\r", "")).rstrip()

    def approve(self, request, user):
        """Whoever has approved an earlier head has to revoke that first."""
        if user.username in request.approvals:
            self.add_note(request, user, "unapproved this merge request", system=True)
        request.approvals[user.username] = self.tick()
        request.reviewers[user.username] = "approved"
        self.add_note(request, user, "approved this merge request", system=True)

    def request_changes(self, request, user):
        request.approvals.pop(user.username, None)
        request.reviewers[user.username] = "requested_changes"
        self.add_note(request, user, "requested changes", system=True)
