from lorenz.coordinator import dry_run
from lorenz.coordinator.effects import Send, SendOnceRecorded
from lorenz.coordinator.views.snapshot import dry_run_plan
from lorenz.model import messages as m
from lorenz.model.daemon import Options
from tests.support import samples
from tests.support.world import World


def restart_as_dry_run(world, **options):
    """Returns a list that gains whatever the Coordinator sends from now on."""
    sent = []
    world.after_step = lambda *_: sent.extend(each.message for each in world.last_effects if isinstance(each, Send))
    world.options = Options(dry_run=True, **options)
    world.start()
    return sent


def test_a_dry_run_only_polls_and_leaves_a_live_run_unanswered():
    world = World().start()
    world.add_issue("A-1")
    world.add_issue("A-2")
    agent = world.agent_on("A-1")
    sent = restart_as_dry_run(world)

    world.agent_on("A-2").is_killed()
    world.add_issue("A-3")
    world.advance(60)

    assert {type(message) for message in sent} == {m.Fetch, m.ListJobs}
    assert not any(message.watch for message in sent if isinstance(message, m.Fetch))
    assert "  A-3: would start 1 x codex" in dry_run_plan(world.state, world.now)
    assert world.step("web", m.Authorize(agent.token)) == []
    assert world.step("web", m.Authorize("no run's token")) == [m.Grant()]
    assert world.command("cancel", "A-1").message == dry_run.REFUSAL
    assert world.agents() == [agent] and agent.stop is None and "run-2" in world.ended


def test_a_dry_run_with_once_exits_after_its_poll_though_a_run_is_live():
    world = World().start()
    world.add_issue("A-1")
    restart_as_dry_run(world, once=True)

    assert world.exit_status == 0 and world.agent_on("A-1").stop is None


def test_no_write_to_the_tracker_passes_the_filter():
    move = m.MoveIssue("1", samples.workflow().tracker, "A-1", "Done")

    assert dry_run.harmless([Send(m.TRACKER, move), SendOnceRecorded(m.TRACKER, move)]) == []
