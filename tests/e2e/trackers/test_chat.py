import pytest

from tests.e2e.trackers.test_daemon import step
from tests.support.rig import until
from tests.support.trackers.discord.backend import DiscordBackend
from tests.support.trackers.protocol import on
from tests.support.trackers.slack.backend import SlackBackend


@on(SlackBackend, DiscordBackend)
def test_by_push_alone_a_mention_runs_is_steered_through_a_kill_and_ends_done(backend, make_rig):
    prompt = "@probe id {{ issue.identifier }}\n@probe wait first\n@probe turn\n@probe wait second\n" + step(
        backend.status_call("{{ issue.id }}", "Done")
    )
    rig = make_rig(backend.workflow() | {"polling": {"interval_ms": 3_600_000}}, prompt)
    rig.serve()
    until("the socket is open", lambda: "tracker_watch_started" in rig.event_log())
    backend.server.identify_seconds = 0  # A new daemon can't know when the last one logged in to Discord.

    issue = backend.seed("Mend the fence")
    until("the mention is acknowledged", lambda: backend.server.reactions(issue.id.partition(":")[2]))
    until("the agent is at work", lambda: rig.events("waiting", issue.identifier))
    backend.person_comments(issue.id, "Use the blue paint")
    until("the reply is taken", lambda: "blue paint" in rig.event_log())
    rig.daemon.kill()
    rig.daemon.wait()
    until("the socket is shut", lambda: not backend.server.has_socket())
    backend.person_comments(issue.id, "And oil the gate")
    rig.serve()
    until("the reply that was missed is taken", lambda: "oil the gate" in rig.event_log())
    rig.open_gate("first")
    rig.open_gate("second")

    until("the issue is done", lambda: backend.state(issue.id) == "Done", 60)
    told = "".join(event["text"].partition("<issue_messages>")[2] for event in rig.events("prompt"))
    assert [line.rpartition(": ")[2] for line in told.splitlines() if line.startswith("- [")] == [
        *("Use the blue paint", "And oil the gate")
    ]
    assert len(rig.events("start")) == 1 and backend.secret not in rig.event_log() + rig.log.read_text()


@on(DiscordBackend)
def test_the_mention_that_reopens_an_issue_reaches_the_agent_once(backend, make_rig):
    issue = backend.seed("Mend the fence")
    backend.person_comments(issue.id, "Use the blue paint")
    backend.move(issue.id, "Done")
    backend.person_comments(issue.id, f"<@{backend.config()['bot_user_id']}> Now oil the gate")
    prompt = "@probe id {{ issue.identifier }}\n{{ issue.description }}\n@probe turn\n" + step(
        backend.status_call("{{ issue.id }}", "Done")
    )
    rig = make_rig(backend.workflow(), prompt)
    rig.serve()

    until("the issue is done again", lambda: backend.comments(issue.id)[-1] == "status: Done", 60)
    told = "".join(event["text"] for event in rig.events("prompt"))
    assert (told.count("Now oil the gate"), told.count("blue paint")) == (1, 0)


@on(SlackBackend)
def test_a_failed_channel_is_a_poll_error_and_the_others_go_on(backend, make_rig):
    issue, unknown = backend.seed("Mend the fence"), "9" * 18
    workflow = backend.workflow(channels=[*backend.config()["channels"], unknown])
    rig = make_rig(workflow, "@probe id {{ issue.identifier }}\n@probe wait first")
    rig.serve()

    until("the agent is at work", lambda: rig.events("waiting", issue.identifier))
    assert f"channel {unknown}: " in rig.state()["poll"]["last_error"] and "Check the id" in rig.event_log()
    assert "issue_malformed" not in rig.event_log()


@on(SlackBackend, DiscordBackend)
@pytest.mark.slow
def test_a_dry_run_writes_nothing_and_opens_no_socket(backend, make_rig):
    backend.seed("Mend the fence", "In Progress")
    rig = make_rig(backend.workflow() | {"polling": {"interval_ms": 20}}, "")
    rig.serve("--dry-run")

    until("it has polled for a while", lambda: len(backend.server.requests) > 15)
    assert {request.method for request in backend.server.requests} == {"GET"} and not backend.server.has_socket()
