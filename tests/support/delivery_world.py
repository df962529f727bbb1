"""A stand-in for the Delivery service and its repository. A tree is the set of the submitted commits in it."""

from lorenz.model import messages as m
from lorenz.model.delivery import Assessment, BatchMerged, Merge, MergeBatch, Publish, Published, Survey, Surveyed
from lorenz.model.jobs import CheckResult
from lorenz.model.workspaces import KeptWork
from tests.support.forge_world import ForgeWorld


class DeliveryWorld:
    def __init__(self, world):
        self.world = world
        self.history = ["base-0"]  # Of the base.
        self.trees = {"base-0": frozenset()}  # By commit.
        self.landings = []  # Issues' ids.
        self.conflicting = set()  # Commits.
        self.held = set()  # Issues that would overwrite a file.
        self.failing = set()  # Sets of commits: a tree that has all of one fails its check.
        self.obstacle, self.is_out_of_reach = None, False
        self.checked, self.passed, self.restacks = [], set(), {}
        self.answers = {}
        self.before_landing = lambda request: None
        self.forge = ForgeWorld(self)

    @property
    def base(self):
        return self.history[-1]

    def person_commits(self, name):
        self.history.append(self.commit(self.trees[self.base] | {name}))

    def commit(self, tree):
        self.trees[commit := f"merge-{next(self.world.numbers)}"] = tree
        return commit

    def restart(self):
        self.answers = {}

    def receive(self, request):
        if request.id not in self.answers:
            serve = {Survey: self.survey, MergeBatch: self.merge, Publish: self.publish}
            self.answers[request.id] = serve.get(type(request), self.forge.serve)(request)
        self.world.post(m.DELIVERY, m.COORDINATOR, self.answers[request.id])

    def check(self, spec):
        self.checked.append(tree := self.trees[spec.checkout.shown[0].commit])
        if any(together <= tree for together in self.failing):
            return CheckResult("hooks.verify: test_total failed")
        self.passed.add(tree)
        return CheckResult()

    def first_form(self, commit):
        """What a restacked commit was submitted as."""
        return self.restacks.get(commit, commit)

    def survey(self, request):
        return Surveyed(request.id, tuple(map(self.assess, request.proposals)))

    def assess(self, proposal):
        about = {"issue_id": proposal.issue_id, "slot": proposal.checkout.slot, "commit": proposal.commit}
        files = ("app.py",) if self.first_form(proposal.commit) in self.conflicting else ()
        if not proposal.wants_restack:
            return Assessment(**about, conflicts=files)
        about["stacked_on"] = tuple(change.commit for change in proposal.checkout.stack)
        if files:
            return Assessment(**about, restack_conflicts=files)
        self.restacks[commit := f"restacked-{next(self.world.numbers)}"] = self.first_form(proposal.commit)
        work = KeptWork(slot=about["slot"], repository="/repo", branch="b", commit=commit, files=1)
        return Assessment(**about, conflicts=(), restacked=work)

    def merge(self, request):
        if request.unless_base == self.base:
            return BatchMerged(request.id)
        tip, merged, assessments = self.base, set(), []
        for proposal in request.proposals:
            about = {"issue_id": proposal.issue_id, "slot": proposal.checkout.slot, "commit": proposal.commit}
            commit = self.first_form(proposal.commit)
            is_new = commit not in self.trees[self.base]
            assert is_new or proposal.checkout.follows_forge, f"{proposal.issue_id} was to land twice"
            if not merged.issuperset(proposal.needs):
                pass
            elif proposal.issue_id in self.held:
                about["obstacle"] = "app.py is not committed"
            elif commit in self.conflicting:
                about |= {"conflicts": ("app.py",), "branch": "main"}
            else:
                tip = self.commit(self.trees[tip] | {commit})
                merged.add(proposal.issue_id)
                about["merged"] = tip
            assessments.append(Assessment(**about))
        merge = Merge(branch="main", base=self.base, tip=tip, tree=" ".join(sorted(self.trees[tip])))
        return BatchMerged(request.id, tuple(assessments), merge if merged else None)

    def publish(self, request):
        merge = request.merge
        if merge.tip not in self.history and self.base == merge.base and not self.obstacle:
            self.before_landing(request)
            self.landings += [each.issue_id for each in request.proposals]
            self.history.append(merge.tip)
        if self.is_out_of_reach:
            return Published(request.id, obstacle="the server does not answer", is_unknown=True)
        if merge.tip in self.history:
            return Published(request.id, has_landed=True)
        return Published(request.id, obstacle=self.obstacle)
