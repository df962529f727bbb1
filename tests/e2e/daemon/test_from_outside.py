"""What users of Lorenz rely on, checked from outside through the `lorenz` executable."""

import json
import re
import subprocess

import pytest

from tests.support.rig import Rig, alive, until

FAST = {"polling": {"interval_ms": 200}}


def why(rig: Rig, name: str) -> str:
    return json.loads(rig.run("why", name, "--json").stdout)["reason"]


def await_polls(rig: Rig, count: int) -> None:
    """Eight outlast the pause before a next run."""
    seen = set()
    until(f"{count} polls", lambda: seen.add(rig.state()["poll"]["last_poll_at"]) or len(seen) > count, pause=0.1)


@pytest.mark.core
def test_an_issue_runs_to_done_and_its_workspace_is_removed(lorenz):
    with Rig(lorenz, FAST) as rig:
        name = rig.issue(1, "say hello", 'tool local_comment {"issueId": "BOARD-1", "body": "on it"}', "done")
        rig.serve()
        until("done", lambda: rig.is_done(name))
        assert re.search(r"^- \d{4}-\S+Z agent: on it$", rig.card(name), re.M), rig.card(name)
        assert rig.events("prompt")[0]["cwd"] == str(rig.workspaces / name)
        until("the workspace is removed", lambda: not (rig.workspaces / name).exists())
        assert "hello" in rig.trace(name)


def test_the_cap_holds_back_only_the_third_issue(lorenz):
    with Rig(lorenz, FAST | {"agent": {"max_concurrent_agents": 2}}) as rig:
        names = [rig.issue(number, "wait go", "done") for number in (1, 2, 3)]
        rig.serve()
        until("two agents", lambda: len(rig.events("waiting")) == 2)
        blocked = until("a blocked issue", lambda: rig.state()["blocked"])
        assert [entry["reason"] for entry in blocked] == ["global_concurrency_cap"], blocked
        assert len(rig.events("start")) == 2
        rig.open_gate("go")
        until("all done", lambda: all(map(rig.is_done, names)))


@pytest.mark.core
def test_hooks_run_in_order_and_a_title_stays_text(lorenz):
    with Rig(lorenz) as rig:
        note = rig.root / "hooks"
        hooks = {name: f"echo {name} >> {note}" for name in ("after_create", "after_run", "before_remove")}
        hooks["before_run"] = f"echo {{{{ issue.title }}}} >> {note}"
        rig.configure(FAST | {"hooks": hooks})
        rig.issue(1, "wait go", title="it's $(echo not run); `true`")
        rig.serve()
        until("an agent", lambda: rig.events("waiting"))
        rig.set_status("BOARD-1", "Done")
        until("all hooks", lambda: len(note.read_text().splitlines()) == 4)
        lines = note.read_text().splitlines()
        assert lines == ["after_create", "it's $(echo not run); `true`", "after_run", "before_remove"], lines


@pytest.mark.core
def test_a_broken_reload_keeps_the_last_good_workflow(lorenz):
    with Rig(lorenz, FAST) as rig:
        rig.serve()
        rig.save(rig.workflow, "---\ntracker: [unclosed\n---\nbody\n")
        until("the event", lambda: "workflow_reload_failed" in rig.event_log())
        name = rig.issue(1, "done")
        until("done", lambda: rig.is_done(name))
        rig.configure(FAST, "RELOADED\n{{ issue.description }}")
        until("the event", lambda: "workflow_reloaded" in rig.event_log())
        name = rig.issue(2, "done")
        assert until("a prompt", lambda: rig.events("prompt", name))[0]["text"].startswith("RELOADED")


def test_a_failing_agent_backs_off(lorenz):
    with Rig(lorenz, FAST) as rig:
        name = rig.issue(1, "exit 1")
        rig.serve()
        retry = until("a retry", lambda: rig.state()["retrying"])[0]
        assert (retry["issue_identifier"], retry["attempt"]) == (name, 1), retry
        assert [run["outcome"] for run in rig.runs()] == ["failed"], rig.runs()


@pytest.mark.core
def test_mcp_needs_a_token_and_returns_tool_failures_as_data(lorenz):
    with Rig(lorenz, FAST) as rig:
        rig.issue(1, "tool no_such_tool {}", "wait never")
        rig.serve()
        result = until("a reply", lambda: rig.events("tool"))[0]["reply"]["result"]
        assert result["isError"] and "local_update_status" in json.dumps(result), result
        assert rig.events("session/new")[0]["params"]["mcpServers"][0]["name"] == "lorenz_local"
        assert rig.http("/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/list"})[0] == 401


def test_a_failed_setup_hook_runs_again_in_a_clean_folder(lorenz):
    with Rig(lorenz) as rig:
        tried = rig.root / "tried"
        setup = f"test ! -e half && touch half && {{ test -e {tried} || {{ touch {tried}; exit 1; }}; }} && touch ready"
        rig.configure(FAST | {"hooks": {"after_create": setup}, "agent": {"max_retry_backoff_ms": 500}})
        name = rig.issue(1, "wait never")
        rig.serve()
        until("an agent", lambda: rig.events("waiting"))
        assert (rig.workspaces / name / "ready").exists(), "the agent started in a half-made workspace"


def test_an_agent_that_closes_its_issue_finishes_its_turn(lorenz):
    with Rig(lorenz, FAST) as rig:
        name = rig.issue(1, "done", "sleep 2", 'tool local_comment {"issueId": "BOARD-1", "body": "summary"}')
        rig.serve()
        until("the last comment", lambda: "agent: summary" in rig.card(name))
        until("a successful run", lambda: [run["outcome"] for run in rig.runs()] == ["success"])


def test_a_workflow_saved_on_windows_works(lorenz):
    with Rig(lorenz, FAST) as rig:
        rig.save(rig.workflow, "\ufeff" + rig.workflow.read_text().replace("\n", "\r\n"))
        name = rig.issue(1, "done")
        rig.save(rig.board / f"{name}.md", "\ufeff" + rig.card(name).replace("\n", "\r\n"))
        rig.start()
        until("done", lambda: rig.is_done(name))


@pytest.mark.core
def test_killing_any_service_costs_no_work(lorenz):
    with Rig(lorenz, FAST) as rig:
        names = [rig.issue(number, "wait go", "done") for number in (1, 2, 3)]
        rig.serve()
        until("three agents", lambda: len(rig.events("waiting")) == 3)
        for service in ("tracker", "coordinator", "dispatcher", "pool", "web"):
            rig.replace_service(service)
        rig.open_gate("go")
        until("all done", lambda: all(map(rig.is_done, names)))
        assert len(rig.events("start")) == 3, "an agent was started twice"


@pytest.mark.core
def test_agents_outlive_the_daemon_and_are_adopted(lorenz):
    with Rig(lorenz, FAST) as rig:
        name = rig.issue(1, "wait down", "stream 50", "wait up", "done")
        rig.serve()
        agent = until("an agent", lambda: rig.events("waiting"))[0]["pid"]
        rig.daemon.kill()
        rig.daemon.wait()
        rig.open_gate("down")
        until("the agent works on", lambda: rig.events("streamed"))
        rig.serve()
        until("the run is listed", lambda: rig.state()["counts"]["running"] == 1)
        rig.open_gate("up")
        until("done", lambda: rig.is_done(name))
        assert [start["pid"] for start in rig.events("start")] == [agent]
        assert all(rig.trace(name).count(f"<{name}#{number}>") == 1 for number in range(50))


@pytest.mark.core
def test_a_crashed_bridge_resumes_its_conversation(lorenz):
    with Rig(lorenz, FAST) as rig:
        name = rig.issue(1, "once exit 1", "done")
        rig.serve()
        until("a crash", lambda: rig.events("exit"))
        until("done", lambda: rig.is_done(name))
        assert rig.events("session/load")[0]["session"] == rig.events("session/new")[0]["session"]


@pytest.mark.core
def test_nothing_is_left_running_after_a_run(lorenz):
    with Rig(lorenz, FAST) as rig:
        rig.issue(1, "child", "child setsid", "done")
        rig.serve()
        until("two children", lambda: len(rig.events("child")) == 2)
        until("both are gone", lambda: not any(alive(line["child"]) for line in rig.events("child")))


def test_why_names_the_gate(lorenz):
    tracker = {"dispatch": {"only_routes": ["api"]}}
    with Rig(lorenz, FAST | {"tracker": tracker, "agent": {"max_concurrent_agents": 1}}) as rig:
        running = rig.issue(1, "wait never")
        rig.serve()
        until("an agent", lambda: rig.events("waiting"))
        expected = {
            running: "running",
            rig.issue(2): "global_concurrency_cap",
            rig.issue(3, labels=("Lorenz:web",)): "unrouted",
            rig.issue(4, status="Backlog"): "inactive",
            rig.issue(5, status="Done"): "terminal",
        }
        until("the verdicts", lambda: {name: why(rig, name) for name in expected} == expected)


@pytest.mark.core
def test_say_cancel_and_retry_act_on_a_live_run(lorenz):
    with Rig(lorenz, FAST) as rig:
        name = rig.issue(1, "wait go", "turn", "wait never")
        rig.serve()
        agent = until("an agent", lambda: rig.events("waiting"))[0]["pid"]
        assert rig.run("say", name, "use the v2 endpoint").returncode == 0
        rig.open_gate("go")
        until("the message", lambda: any("use the v2 endpoint" in p["text"] for p in rig.events("prompt")))
        assert rig.run("cancel", name).returncode == 0
        until("the agent is gone", lambda: not alive(agent))
        await_polls(rig, 8)
        assert (len(rig.events("start")), why(rig, name)) == (1, "parked")
        assert rig.run("retry", name).returncode == 0
        until("a new agent", lambda: len(rig.events("start")) == 2)


@pytest.mark.core
def test_a_spent_budget_parks_the_issue(lorenz):
    with Rig(lorenz, FAST | {"budget": {"issue_tokens": 2500}}) as rig:
        name = rig.issue(1, *["work", "usage 900 100", "turn"] * 10)
        rig.serve()
        until("parked", lambda: len(rig.events("prompt")) >= 3 and why(rig, name) == "parked")
        await_polls(rig, 8)
        assert len(rig.events("prompt")) == 3, "a turn began after the budget was spent"


@pytest.mark.core
def test_a_failing_check_refuses_the_handoff(lorenz):
    with Rig(lorenz) as rig:
        fixed = rig.root / "fixed"
        rig.configure(FAST | {"hooks": {"verify": f"test -e {fixed} || {{ echo 3 tests failed; exit 1; }}"}})
        name = rig.issue(1, "done", "wait go", "done")
        rig.serve()
        result = until("a reply", lambda: rig.events("tool"))[0]["reply"]["result"]
        assert result["isError"] and "3 tests failed" in json.dumps(result) and not rig.is_done(name), result
        fixed.touch()
        rig.open_gate("go")
        until("done", lambda: rig.is_done(name))


def test_work_in_a_repository_workspace_outlives_cleanup(lorenz):
    with Rig(lorenz) as rig:
        repo = rig.root / "repo"
        git = ["git", "-C", str(repo), "-c", "user.name=t", "-c", "user.email=t@example.com"]
        repo.mkdir()
        subprocess.run([*git, "init", "-q"], check=True)
        subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Start"], check=True)
        rig.configure(FAST | {"workspace": {"repo": str(repo)}})
        name = rig.issue(1, "wait go", "done")
        rig.serve()
        until("an agent", lambda: rig.events("waiting"))
        (rig.workspaces / name / "answer.txt").write_text("42")
        rig.open_gate("go")
        until("the workspace is removed", lambda: not (rig.workspaces / name).exists())
        kept = subprocess.run([*git, "show", f"lorenz/{name}:answer.txt"], capture_output=True, text=True)
        assert kept.stdout == "42", kept
