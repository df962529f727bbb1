"""The storm, with `delivery`."""

from collections import Counter

from msgspec.structs import replace

from lorenz.model.issue import Blocker
from lorenz.model.operator import Land
from lorenz.model.settings import DeliverySettings, Hooks, ReviewSettings, WorkspaceSettings
from tests.support import samples
from tests.support.simulation import Storm


class LandingStorm(Storm):
    resting_phases = {"landed", "closed", "queued"}

    def __init__(self, seed):
        self.by_person, self.by_reviewer, self.seen = set(), set(), set()  # Commits, as first submitted.
        self.rounds = Counter()  # By issue, since a person last did anything.
        super().__init__(seed)
        self.world.delivery.before_landing = self.check_landing
        step = self.world.step
        self.world.step = lambda sender, event: self.note_approvals(event) or step(sender, event)

    def some_workflow(self):
        choice = self.random.choice
        if not hasattr(self, "delivery"):
            approval, stack = choice(["person", "checks"]), choice([True, True, False])
            self.delivery = DeliverySettings(approval=approval, max_rounds=choice([1, 3]), stack=stack)
            self.review = choice([None, ReviewSettings(agent="codex")])
        return self.with_delivery(super().some_workflow())

    def calm_workflow(self, **settings):
        self.world.delivery.obstacle, self.world.delivery.is_out_of_reach, self.world.move_error = None, False, None
        self.mend_base()
        return self.with_delivery(samples.workflow(**settings))

    def mend_base(self):
        self.world.delivery.failing = {each for each in self.world.delivery.failing if not self.is_in_base(each)}
        self.world.delivery.person_commits(f"mended-{next(self.world.numbers)}")

    def is_in_base(self, commits):
        return commits <= self.world.delivery.trees[self.world.delivery.base]

    def with_delivery(self, workflow):
        return replace(
            workflow,
            tracker=replace(workflow.tracker, review_state="Review"),
            workspace=WorkspaceSettings(root="/workspaces", repo="/repo"),
            hooks=Hooks(scripts={"verify": "make test", "notify": "true"}),
            delivery=self.delivery,
            review=self.review,
        )

    def add_issue(self, **fields):
        earlier = list(self.world.issues)[-3:]
        names = self.random.sample(earlier, min(self.random.choice([0, 1, 1, 2]), len(earlier)))
        super().add_issue(blockers=tuple(Blocker(name, name) for name in names), **fields)

    def disturb(self):
        super().disturb()
        world, delivery, chance, choice = self.world, self.world.delivery, self.world.chance, self.random.choice
        name = choice(list(world.issues))
        if chance(0.15):
            world.land(*choice([[name], []]), slot=choice([None, 0, 1]))
        if chance(0.03):
            world.command("cancel", name)
            world.land(name, slot=choice([0, 1]))
        if chance(0.02):
            world.command("rework", name, f"<{next(world.numbers)}>")
        if chance(0.02):
            world.command(choice(["attach", "detach"]), name)
        if chance(0.01):
            world.person_comments(name, f"!rework <{next(world.numbers)}>")
        if chance(0.02):
            delivery.person_commits(mine := f"person-{next(world.numbers)}")
            delivery.failing |= {frozenset([mine])} if chance(0.15) else set()
        if chance(0.03):
            delivery.failing = {each for each in delivery.failing if not self.is_in_base(each)}
        if chance(0.01):
            delivery.restart()
        delivery.obstacle = "app.py is not committed" if chance(0.8 if delivery.obstacle else 0.02) else None
        delivery.is_out_of_reach = chance(0.8 if delivery.is_out_of_reach else 0.02)
        world.move_error = "the tracker answered 503" if chance(0.7 if world.move_error else 0.02) else None

    def work(self, stormy):
        super().work(stormy)
        world = self.world
        for name, task in list(world.tasks.items()) if not stormy and world.elapsed % 5000 == 0 else ():
            if task.phase in ("parked", "asking"):
                world.command("retry", name)
            elif task.phase in ("review", "landing") or (task.phase == "closed" and task.slots):
                self.see_to(name, task)
            elif task.phase == "queued" and task.issue.state == "Review":
                world.person_moves(name, "Todo")
        for name, issue in world.issues.items() if not stormy else ():
            if issue.state == "Review" and not (name in world.tasks and world.tasks[name].is_open):
                world.person_moves(name, "Todo")

    def see_to(self, name, task):
        """As the person who comes back in the morning."""
        if task.phase == "closed" or (task.phase == "landing" and not task.obstacle):
            return
        results = self.world.land(name, slot=task.choice or 0)
        if results and not results[0].ok and "must land first" not in results[0].message:
            self.world.command("rework", name, "Go on.")

    def take_a_step(self, agent, stormy):
        world, chance, delivery = self.world, self.world.chance, self.world.delivery
        if agent.stop or chance(0.15):
            agent.finishes_turn(self.random.randrange(300))
        elif agent.spec.role == "reviewer":
            best, approves = self.random.choice(agent.spec.to_review), chance(0.7) or not stormy
            self.by_reviewer |= {delivery.first_form(best.commit)} if approves else set()
            agent.judges(approves, "It needs a test.", best.slot)
        elif stormy and chance(0.04):
            agent.asks("Tabs or spaces?")
        elif chance(0.5):
            agent.commit = commit = f"commit-{next(world.numbers)}"
            delivery.conflicting |= {commit} if stormy and chance(0.15) else set()
            if stormy and chance(0.2):  # By itself, or with the one before.
                delivery.failing.add(
                    frozenset([commit, *self.random.sample(sorted(self.seen), min(len(self.seen), 1))])
                )
            self.seen.add(commit)
            agent.hands_off(self.random.choice(["Review", "Review", "Done"]), self.random.choice([None, "Done."]))

    def note_approvals(self, event):
        """A `land` approves what was submitted when it was given."""
        if isinstance(event, Land):
            tasks = self.world.tasks | self.world.state.durable.tasks
            for task in (tasks[name] for name in event.issue_ids or tasks if name in tasks):
                commits = (it and it.commit for slot in task.slots.values() for it in (slot.submission, slot.work))
                self.by_person |= {self.world.delivery.first_form(commit) for commit in commits}

    def check_landing(self, request):
        world, delivery = self.world, self.world.delivery
        assert delivery.trees[request.merge.tip] in delivery.passed, "the base moved to a tree that had not passed"
        earlier = set()
        for proposal in request.proposals:
            name, commit = proposal.issue_id, delivery.first_form(proposal.commit)
            by_checks = self.delivery.approval == "checks" and (not self.review or commit in self.by_reviewer)
            assert by_checks or commit in self.by_person, f"{name} landed {commit} unapproved"
            for blocker in world.tasks[name].issue.blockers:
                is_through = blocker.id in earlier or (blocker.id in world.tasks and world.tasks[blocker.id].landed)
                assert is_through or blocker.state == "Done", f"{name} landed before its blocker {blocker.id}"
            earlier.add(name)

    def check(self, before, after):
        super().check(before, after)
        for name, task in after.durable.tasks.items():
            old = before.durable.tasks.get(name)
            assert task.spend.rounds <= self.delivery.max_rounds or task.phase != "working" or old.phase != "queued", (
                f"{name} began a round past the limit"
            )
            if task.landed and old and not old.landed:
                self.check_landed(name, task)
        for run in (run for run in after.durable.runs.values() if run.id not in before.durable.runs):
            has_code = {change.owner.issue_id for change in run.stack}
            for blocker in run.issue.blockers if run.role == "author" and run.issue.state == "Todo" else ():
                has_landed = blocker.id in after.durable.tasks and after.durable.tasks[blocker.id].landed
                assert blocker.state == "Done" or has_landed or blocker.id in has_code, "it lacks a blocker's code"

    def check_landed(self, name, task):
        commit = self.world.delivery.first_form(task.chosen.commit)
        assert self.is_in_base({commit}), f"{name} counts as landed, and is not in the base"

    def unsettled(self):
        unfinished = [name for name, issue in self.world.issues.items() if issue.state != "Done"]
        return super().unsettled() or unfinished or [name for name, it in self.world.tasks.items() if it.is_open]

    def check_the_end(self):
        world = self.world
        unfinished = [(name, world.why(name).detail) for name, it in world.issues.items() if it.state != "Done"]
        assert not unfinished, f"a round never ended: {unfinished}"
        super().check_the_end()
        self.check_landings()

    def check_landings(self):
        world = self.world
        landings = Counter(world.delivery.landings)
        announced = Counter(message.split()[0] for message in world.logged("issue_landed"))
        assert announced == landings, (
            f"landings and their records differ in {(announced - landings) + (landings - announced)}"
        )
        assert {name for name, state in world.moves if state == "Done"} <= {*landings}, "finished without landing"
