"""The storm, with delivery by pull request. `scripts/simulate [COUNT [FIRST_SEED]]` runs many of every kind."""

import sys
from collections import Counter

from msgspec.structs import replace

from lorenz.model.settings import ForgeSettings
from lorenz.model.task_status import pull_obstacle
from tests.support.landing_simulation import LandingStorm
from tests.support.simulation import Storm, simulate

FORGE = ForgeSettings(provider="gitea", endpoint="https://forge.example/api/v1", repo="acme/shop", interval_ms=1000)


class PullStorm(LandingStorm):
    def __init__(self, seed):
        super().__init__(seed)
        self.forge = self.world.delivery.forge
        self.forge.before_merge, self.forge.has_queue = self.check_merge, self.random.random() < 0.3

    def with_delivery(self, workflow):
        workflow = super().with_delivery(workflow)
        return replace(workflow, delivery=replace(workflow.delivery, via="pull_request"), forge=FORGE)

    def calm_workflow(self, **settings):
        self.forge.error, self.forge.loses_answers = None, False
        return super().calm_workflow(**settings)

    def open_pulls(self):
        return [pull for pull in self.forge.pulls if pull.state == "open"]

    def disturb(self):
        super().disturb()
        forge, chance, choice = self.forge, self.world.chance, self.random.choice
        forge.error = "the forge answered 503" if chance(0.8 if forge.error else 0.02) else None
        forge.loses_answers = chance(0.5 if forge.loses_answers else 0.05)
        for pull in self.open_pulls():
            if pull.head not in forge.checks and chance(0.5):
                forge.ci(pull.issue, choice(["passed", "passed", "passed", "pending", "failed", "cancelled"]))
            if chance(0.1):
                forge.review(pull.issue, choice(["approve", "approve", "approve", "changes"]))
                self.by_person.add(self.world.delivery.first_form(pull.head))
            if chance(0.02):
                forge.comment(pull.issue, f"<{next(self.world.numbers)}>", thread=choice([None, "thread"]))
            if chance(0.01) and not pull.is_queued:
                pull.mergeability = "behind"
            if chance(0.01) and not pull.is_queued:
                pull.head = f"person-{next(self.world.numbers)}"
            if chance(0.01):
                pull.state, pull.is_queued = "closed", False
            elif chance(0.2 if pull.is_queued else 0.01) and self.has_task_open(pull):
                forge.merge(pull.issue)
            elif chance(0.1):
                pull.is_queued = False

    def has_task_open(self, pull):
        """Lorenz does not watch the pull request of an issue that a person has finished."""
        return pull.is_queued or self.world.issues[pull.issue].state != "Done"

    def work(self, stormy):
        super().work(stormy)
        if not stormy and any(map(self.is_in_base, self.world.delivery.failing)):  # The forge's own queue merged it.
            self.mend_base()
        for pull in () if stormy else self.open_pulls():
            if [check.state for check in self.forge.checks.get(pull.head, {}).values()] != ["passed"]:
                self.forge.ci(pull.issue, "passed")
            if pull.is_queued:
                self.forge.merge(pull.issue)

    def see_to(self, name, task):
        if task.phase == "landing" and pull_obstacle(task):
            self.world.land(name)
        else:
            super().see_to(name, task)

    def check_merge(self, pull):
        world, commit = self.world, self.world.delivery.first_form(pull.head)
        assert pull.base == "main", f"{pull.issue} was merged into {pull.base}"
        states = {check.state for check in self.forge.checks.get(pull.head, {}).values()}
        approval = world.tasks[pull.issue].chosen.approval
        assert states == {"passed"} or (approval and approval.waives), f"{pull.issue} was merged with checks {states}"
        by_checks = self.delivery.approval == "checks" and (not self.review or commit in self.by_reviewer)
        assert by_checks or commit in self.by_person, f"{pull.issue} was merged unapproved"
        assert {each.id for each in pull.comments} <= {*world.tasks[pull.issue].pull.handled_comments}, (
            "a comment was passed over"
        )

    def check(self, before, after):
        super().check(before, after)
        assert max(Counter(pull.issue for pull in self.open_pulls()).values(), default=0) <= 1, "two pull requests"

    def check_landed(self, name, task):
        assert self.forge.pulls[task.pull.number - 1].state == "merged", f"{name} counts as landed, and is not merged"

    def check_landings(self):
        announced = Counter(message.split()[0] for message in self.world.logged("issue_landed"))
        assert not announced - Counter(self.world.delivery.landings), "a landing was announced that never was"


if __name__ == "__main__":
    count, first = map(int, [*sys.argv[1:], *["2000", "0"][len(sys.argv) - 1 :]])
    for seed in range(first, first + count):
        for kind in (Storm, LandingStorm, PullStorm):
            simulate(seed, kind)
    print(f"{count} storms of each kind, from seed {first}: every invariant held")
