"""A stand-in for the Delivery service's work on a forge, for the Coordinator's stories and storms."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from lorenz.delivery.pulls import filtering
from lorenz.model import forge_requests as r
from lorenz.model.forge import ForgeCheck, PullRequest, Review, ReviewComment
from lorenz.model.workspaces import KeptWork
from lorenz.workflow.redaction import Redactor

REDACTOR = Redactor(())


@dataclass
class Pull:
    number: int
    issue: str
    head: str
    base: str
    body: str
    state: str = "open"
    merge_commit: str | None = None
    is_queued: bool = False
    is_draft: bool = False
    mergeability: str = "clean"
    blocked_by: str = ""
    reviews: dict = field(default_factory=dict)  # By author.
    comments: list = field(default_factory=list)
    replies: dict = field(default_factory=dict)  # By key.

    @property
    def branch(self):
        return f"lorenz/{self.issue}"


class ForgeWorld:
    def __init__(self, delivery):
        self.delivery, self.world = delivery, delivery.world
        self.pulls, self.pushes, self.merge_calls = [], [], []
        self.checks = {}  # By commit, and then by name.
        self.error = None  # Of every request.
        self.loses_answers = False  # Writes take effect, and are reported as failed.
        self.has_queue, self.rejection, self.leaking = False, None, set()
        self.closing = set()  # Commits whose message would close another issue.
        self.before_merge = lambda pull: None

    # What people and CI do.

    def of(self, issue):
        return next((pull for pull in reversed(self.pulls) if pull.issue == issue), None)

    def ci(self, issue, state, name="test", commit=None):
        check = ForgeCheck(id=str(next(self.world.numbers)), name=name, state=state, summary=f"{name} is {state}")
        self.checks.setdefault(commit or self.of(issue).head, {})[name] = check

    def review(self, issue, verdict="approve", author="ada"):
        pull = self.of(issue)
        pull.reviews[author] = Review(author=author, verdict=verdict, commit=pull.head)

    def comment(self, issue, text, **details):
        fields = {"id": str(next(self.world.numbers)), "at": self.world.now, "author": "ada", "standing": "writer"}
        self.of(issue).comments.append(ReviewComment(text=text, **fields | details))

    def merge(self, issue):
        pull, delivery = self.of(issue), self.delivery
        if pull.base == "main":
            delivery.person_commits(delivery.first_form(pull.head))
            delivery.landings.append(issue)
        pull.state, pull.merge_commit, pull.is_queued = "merged", delivery.base, False

    # What the Delivery service does.

    def serve(self, request):
        if self.error:
            return r.ForgeAnswer(request.id, self.error, has_mirror=bool(self.pulls))
        do = {r.WatchPulls: self.watch, r.ProposePull: self.propose, r.PostReply: self.reply, r.CatchUp: self.catch_up}
        found = (do | {r.MergePull: self.try_merge, r.FinishPull: self.finish})[type(request)](request)
        is_lost = self.loses_answers and not isinstance(request, r.WatchPulls | r.CatchUp)
        return r.ForgeAnswer(request.id, has_mirror=True, **{"error": "it timed out"} if is_lost else found)

    def watch(self, request):
        return {"readings": tuple(map(self.sight, request.subjects))}

    def sight(self, subject):
        known, pull = subject.pull, self.pulls[subject.pull.number - 1]
        plain = ("number", "state", "head", "base", "merge_commit", "is_queued", "is_draft", "blocked_by")
        seen = PullRequest(
            **{name: getattr(pull, name) for name in plain},
            url=f"https://forge.example/{pull.number}",
            mergeability=pull.mergeability,
            checks=tuple(self.checks.get(pull.head, {}).values()),
            reviews=tuple(pull.reviews.values()),
            comments=tuple(pull.comments),
        )
        shown = filtering.cleaned(seen, known.handled_comments, self.world.workflow.forge.review_bots, REDACTOR)
        sighting = r.PullReading(issue_id=pull.issue, pull=shown, digest=filtering.digest_of(seen))
        if pull.head in (known.pushed, subject.proposal.commit, *known.pushing):
            conflicts = ("app.py",) if self.delivery.first_form(pull.head) in self.delivery.conflicting else ()
            excerpts = {check.name: r.Excerpt(f"the log of {check.name}", "log-1") for check in seen.checks}
            return replace(sighting, pushed=pull.head, conflicts=conflicts, excerpts=excerpts)
        if subject.is_waiting and subject.proposal.commit == known.pushed:
            return replace(sighting, pushed=pull.head, edited=self.work(subject, pull.head))
        return replace(sighting, incoming=pull.head)

    def work(self, subject, commit):
        return KeptWork(slot=subject.pull.slot, repository="/repo", branch="b", commit=commit, head=commit, files=1)

    def propose(self, request):
        subject, known = request.subject, request.subject.pull
        issue, commit = subject.proposal.issue_id, subject.proposal.commit
        pull, target, branch = self.of(issue), request.stacked_on or "main", f"lorenz/{issue}"
        if known.is_open and self.pulls[known.number - 1].state != "open":
            return {"readings": (self.sight(subject),)}
        if commit in self.closing:
            return {"proposed": r.Proposed(branch=branch, closes=f'"fix #12" in commit {commit}')}
        if self.rejection or commit in self.leaking:
            leak = None if self.rejection else f"commit {commit}, in .env"
            return {"proposed": r.Proposed(branch=branch, rejection=self.rejection, leak=leak)}
        is_ours = pull and (pull.state == "open" or (pull.number != known.number and pull.head in known.pushing))
        if not is_ours:
            self.pulls.append(pull := Pull(len(self.pulls) + 1, issue, commit, target, request.body))
        elif (
            pull.head not in (known.pushed, known.incoming, *known.pushing)
            or subject.proposal.commit == known.pushed != pull.head
        ):
            return {"proposed": r.Proposed(branch=branch, incoming=pull.head)}
        if pull.state == "open":
            self.pushes.append(commit)
            pull.head, pull.base = commit, target if request.stacked_on != known.stacked_on else pull.base
        url = f"https://forge.example/{pull.number}"
        return {"proposed": r.Proposed(branch=branch, pushed=commit, number=pull.number, url=url, base=pull.base)}

    def reply(self, request):
        self.pulls[request.subject.pull.number - 1].replies.setdefault(request.reply.key, request.reply)
        return {}

    def catch_up(self, request):
        commit = f"caught-up-{next(self.world.numbers)}"
        self.delivery.restacks[commit] = self.delivery.first_form(request.subject.proposal.commit)
        self.pulls[request.subject.pull.number - 1].mergeability = "clean"
        return {"caught_up": self.work(request.subject, commit)}

    def try_merge(self, request):
        subject, pull = request.subject, self.pulls[request.subject.pull.number - 1]
        before = self.sight(subject)
        if before.digest != subject.pull.digest or before.pull.comments or pull.state != "open" or pull.is_queued:
            return {"readings": (before,)}
        if request.checked_base not in (None, self.delivery.base) and not self.has_queue:
            return {"readings": (before,), "has_base_moved": True}
        self.merge_calls.append(pull.issue)
        self.before_merge(pull)
        if pull.state == "open" and pull.mergeability == "blocked":
            return {"readings": (before,), "refusal": pull.blocked_by, "is_by_rule": True}
        if self.has_queue:
            pull.is_queued = True
        elif pull.state == "open":
            self.merge(pull.issue)
        return {"readings": (self.sight(subject),)}

    def finish(self, request):
        for pull in (self.pulls[number - 1] for number in request.dependents):
            if pull.state == "open" and pull.base == request.subject.pull.branch:
                pull.base = "main"
        return {"landed_as": request.subject.pull.merge_commit}
