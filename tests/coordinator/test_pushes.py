"""What the Coordinator reads when the tracker's feed reports a change."""

from lorenz.model.messages import COORDINATOR, TRACKER, TrackerChanged
from tests.support.world import World


def hand_back(world, name):
    agent = world.agent_on(world.add_issue(name))
    agent.hands_off("Review")
    agent.finishes_turn()


def move_and_name(world, name, state):
    world.set_state(name, state)
    world.post(TRACKER, COORDINATOR, TrackerChanged((name,)))
    world.settle()


def test_an_inactive_issue_that_the_feed_names_is_read_at_once_however_many_wait():
    world = World().start()
    for number in range(20):
        hand_back(world, f"A-{number}")

    for name, state, phase in (("A-1", "Backlog", "queued"), ("A-2", "Done", "closed"), ("A-3", "Done", "closed")):
        move_and_name(world, name, state)
        assert (world.tasks[name].issue.state, world.phase(name)) == (state, phase)


def test_a_finished_issue_shows_the_state_that_it_is_moved_on_to():
    world = World().start()
    hand_back(world, "A-1")
    move_and_name(world, "A-1", "Done")
    world.advance(5)

    move_and_name(world, "A-1", "Cancelled")

    assert (world.tasks["A-1"].issue.state, world.phase("A-1")) == ("Cancelled", "closed")
