import os
import signal

from prometheus_client.parser import text_string_to_metric_families

from tests.support.rig import until
from tests.support.stage import control_token

SECRET = "swordfish-4711"


def serve(rig):
    rig.serve()
    token = control_token(rig)
    return lambda path, body=None: rig.http(f"/api/v1/{path}", body, {"Authorization": f"Bearer {token}"})


def refusal(answer):
    return answer[0], answer[1]["error"]["code"]


def test_why_covers_any_issue_and_bad_requests_change_nothing(make_rig):
    rig = make_rig({"agent": {"max_concurrent_agents": 1}, "tracker": {"api_key": SECRET}})
    rig.issue(1, "usage 70 30", "turn", "wait never")
    rig.issue(2, title=f"Rotate {SECRET}")
    rig.save(rig.board / "BOARD-3.md", "---\nstatus: [\n---\n# Broken\n")
    rig.issue(4, status="Backlog")
    api = serve(rig)
    until("an agent", lambda: rig.events("waiting"))

    answers = {name: api(f"issues/{name}/why") for name in ("board-1", "BOARD-2", "BOARD-3", "Board-4", "BORD-2")}
    assert [(status, why["reason"]) for status, why in answers.values()] == [
        (200, reason) for reason in ("running", "global_concurrency_cap", "malformed", "inactive", "not_found")
    ]
    started, *warnings = answers["board-1"][1]["decisions"]
    assert started["event"] == "run_started"
    assert ["never reached Lorenz's tools" in warning["message"] for warning in warnings] == [True]
    waiting = answers["BOARD-2"][1]
    assert waiting["issue"]["title"] == "Rotate [REDACTED]"
    assert next(gate["setting"] for gate in waiting["gates"] if not gate["passed"]) == "agent.max_concurrent_agents"
    assert answers["BORD-2"][1]["detail"].endswith("Did you mean BOARD-2?")

    verbs = ("say", "cancel", "retry", "approve", "deny", "move")
    for path in ("pause", "resume", "issues", *(f"issues/BOARD-1/{verb}" for verb in verbs)):
        assert refusal(rig.http(f"/api/v1/{path}", {}, {})) == (401, "unauthorized")
    assert refusal(api("issues/BOARD-1/cancel")) == (405, "method_not_allowed")
    assert refusal(api("issues/BOARD-1/say", {"txt": "hello"})) == (400, "invalid_body")
    assert refusal(api("issues/BOARD-1/say", {"text": " "})) == (409, "refused")
    assert refusal(api("issues/BOARD-1/approve", {"request": "7"})) == (409, "refused")
    assert refusal(api("issues/BOARD-3/cancel", {})) == (409, "issue_malformed")
    assert refusal(api("issues/BOARD-77/cancel", {})) == (404, "issue_not_found")
    assert refusal(api("events?after=-1")) == (400, "invalid_query")
    assert len(rig.events("start")) == 1 and not rig.events("cancel")

    events = api("events?issue=board-1")[1]["events"]
    assert {event["issue_id"] for event in events} == {"BOARD-1"}
    assert api(f"events?issue=BOARD-1&after={events[0]['number']}&limit=2")[1]["events"] == events[1:3]

    def samples():
        families = text_string_to_metric_families(rig.http("/metrics")[1])
        return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}

    until("the tokens", lambda: samples()["lorenz_tokens_total", "input"] == 70)
    figures = samples()
    assert all(name.startswith("lorenz_") for name, *_ in figures)
    assert figures["lorenz_runs_running",] == figures["lorenz_issues_waiting", "global_concurrency_cap"] == 1

    tracker = rig.actors()["tracker"]
    os.kill(tracker, signal.SIGSTOP)
    assert api("issues/board-1/cancel", {})[1]["ok"]
    until("the cancel", lambda: rig.events("cancel"))


def test_the_daemon_says_why_it_is_idle_and_a_person_works_the_board(make_rig):
    rig = make_rig({"tracker": {"active_states": ["Redy"]}, "tools": {"local": {"scope": "issue"}}})
    rig.issue(1, "wait never", status="Ready")
    api = serve(rig)

    def findings():
        return {finding["reason"]: finding["detail"] for finding in api("why")[1]["findings"]}

    assert '"Redy"' in until("the first poll", lambda: findings().get("empty_state"))
    assert api("pause", {})[1]["ok"]
    rig.save(rig.workflow, "---\n[\n---\n")
    until("the refused edit", lambda: {"paused", "stale_workflow"} <= findings().keys())

    added = api("issues", {"title": "From the browser", "body": "Details"})[1]
    assert (added["issue"]["id"], added["issue"]["state"]) == ("BOARD-2", "Redy") and "Details" in rig.card("BOARD-2")
    until("it waits", lambda: api("why")[1]["counts"] == {"paused": 1})
    assert api("issues/board-2/move", {"status": "Done"})[1]["ok"] and rig.is_done("BOARD-2")
    assert refusal(api("issues", {"title": " "})) == (409, "refused")

    api("issues/BOARD-1/move", {"status": "Redy"})
    api("resume", {})
    until("an agent", lambda: rig.events("waiting"))
    api("issues/BOARD-1/move", {"status": "Backlog"})
    until("a person's move stops the turn at once", lambda: rig.events("cancel"))
