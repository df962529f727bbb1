"""GitLab, for the shared suite."""

from math import ceil

from lorenz.forges.gitlab.polling import PAGE_SIZE
from tests.support.forges.gitlab.project import MAINTAINER, REPORTER, Project
from tests.support.forges.gitlab.standin import GitLabStandIn
from tests.support.forges.protocol import Backend

STATUSES = {"pending": "running", "passed": "success", "failed": "failed", "cancelled": "canceled"}
READ_COST = 8  # The merge request, its pipelines, jobs, trigger jobs, statuses, approvals, reviewers and discussions.


class GitLab(Backend):
    name = "gitlab"

    pending_reviews = False  # Draft notes have a route of their own, which Lorenz does not read.
    review_texts = False
    required_checks = False

    def __init__(self, _):
        self.project = Project(self.repo)
        self.users, self.requests = self.project.users, self.project.requests
        self.server = GitLabStandIn(self.project, self.secret)
        self.endpoint = f"{self.server.url}/api/v4"

    def push(self, branch, start="main"):
        return self.project.push(branch, start)

    def make_conflict(self, number):
        self.push(self.requests[number].target)
        self.requests[number].has_conflict = True

    def tip(self, branch):
        return self.project.branches.get(branch)

    def protect(self, checks=(), approvals=0, up_to_date=False):
        self.project.required_approvals = approvals
        self.project.settings["only_allow_merge_if_pipeline_succeeds"] = bool(checks)
        self.project.settings["merge_method"] = "rebase_merge" if up_to_date else "merge"

    def make_admin(self):
        self.users["bot"].level = MAINTAINER

    def demote(self, user):
        self.users[user].level = REPORTER

    def person_opens(self, branch, base="main", draft=False):
        request = self.project.open(self.users["owner"], branch, base, f"Draft: {branch}" if draft else branch)
        request.remove_source_branch = False
        return request.iid

    def fork_opens(self, branch):
        commit = self.project.commit(self.tip("main"))
        return self.project.open(self.users["outsider"], branch, "main", branch, fork_sha=commit).iid

    def person_merges(self, number):
        self.project.land(self.requests[number])

    def person_closes(self, number):
        self.project.close(self.requests[number])

    def pulls(self):
        return sorted(self.requests)

    def state(self, number):
        return self.requests[number].state.replace("opened", "open")

    def texts(self, number):
        return self.requests[number].title, self.requests[number].description

    def ci(self, commit, state, name="test", log=None):
        pipeline = self.project.branch_pipeline(commit)
        if state == "skipped":  # A pipeline in which no job ran is no check at all.
            self.project.add_job(pipeline, name, "skipped", kind="external")
        else:
            self.project.add_job(pipeline, name, STATUSES[state], trace=(log or "").encode())

    def review(self, number, verdict, text="", user="reviewer"):
        if text:
            self.person_comments(number, text, user)
        give = self.project.approve if verdict == "approve" else self.project.request_changes
        give(self.requests[number], self.users[user])
        return user

    def dismiss(self, number, review):
        self.requests[number].approvals.pop(review, None)
        self.requests[number].reviewers[review] = "unreviewed"

    def person_comments(self, number, text, user="reviewer"):
        self.project.add_note(self.requests[number], self.users[user], text)

    def line_comment(self, number, text, user="reviewer"):
        request = self.requests[number]
        thread = self.project.add_note(request, self.users[user], text)
        thread.is_thread = True
        thread.position = {"head_sha": request.sha, "old_path": "notes.txt", "new_path": "notes.txt", "new_line": 2}
        return thread

    def resolve(self, number, thread):
        thread.resolved = True

    def comments(self, number):
        return [note.body for note in self.requests[number].notes if not note.system]

    def is_write(self, request):
        return request.method != "GET" and request.path != "/api/graphql"

    def quiet_poll_budget(self, pulls):
        """A query for each page, and one merge request that is read in its turn."""
        return ceil(pulls / PAGE_SIZE) + READ_COST
