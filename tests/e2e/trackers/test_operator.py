"""The team trackers through the `lorenz` command."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from lorenz.tracker.connection import Connection
from lorenz.workflow.load import load_workflow
from tests.support.repos import commit, git
from tests.support.rig import until
from tests.support.trackers.gitea.backend import Gitea
from tests.support.trackers.github.backend import GitHub
from tests.support.trackers.gitlab.backend import GitLab
from tests.support.trackers.jira.backend import Jira
from tests.support.trackers.jira.backend_mcp import JiraMcp
from tests.support.trackers.linear.backend import Linear
from tests.support.trackers.protocol import on
from tests.support.trackers.slack.backend import SlackBackend

EXAMPLES = Path(__file__).parents[2] / "workflow" / "examples"


def edit(rig, *replacements):
    text = rig.workflow.read_text()
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new, 1)
    rig.save(rig.workflow, text)


def bridge_of(rig):
    return json.loads(rig.workflow.read_text().split("---\n")[1])["agents"]["probe"]["bridge_command"]


def first_steps(backend):
    """What the starter asks for: variables to export, and edits. Then an edit that names a wrong project."""
    url, secret = backend.server.url, backend.secret
    endpoint = "    active_states:", f"    endpoint: {backend.config().get('endpoint')}\n    active_states:"
    todo, project = ("[To Do,", "[Todo,"), ("ENG", "GNE")
    if backend.name in ("github", "gitlab", "gitea"):
        prefix = backend.name.upper()
        variables = {f"{prefix}_TOKEN": secret, f"{prefix}_REPO": backend.config()["repo"]}
        return variables, [endpoint], (f"${prefix}_REPO", "acme/gadgets")
    return {
        "linear": ({"LINEAR_API_KEY": secret}, [endpoint, ("your-project-slug", "0a1b2c3d4e5f")], ("0a1b2c", "ffffff")),
        "jira": ({"JIRA_API_KEY": secret, "JIRA_BASE_URL": url, "JIRA_EMAIL": "mel@example.com"}, [todo], project),
        "jira-mcp": ({"JIRA_MCP_TOKEN": secret, "JIRA_MCP_URL": f"{url}/mcp"}, [todo], project),
    }[backend.name]


def follow_the_starter(backend, rig):
    bridge, (variables, edits, _) = bridge_of(rig), first_steps(backend)
    git(rig.root, "init", "-b", "main")
    commit(rig.root, "README")
    assert rig.run("init", "--force", "--tracker", backend.name, "--agent", "codex").returncode == 0
    agents = f"agents: {json.dumps({name: {'bridge_command': bridge} for name in ('claude', 'codex', 'gemini')})}"
    edit(rig, *edits, ("\nserver:", f"\n{agents}\nserver:"), ("port: 4040", f"port: {rig.port}"))
    rig.env |= variables
    backend.seed("Any", "In Progress")


@on(Linear, Jira, JiraMcp, GitHub, GitLab, Gitea)
def test_a_starter_passes_its_checks_which_name_a_bad_token_project_or_state(backend, make_rig):
    follow_the_starter(backend, rig := make_rig())
    sound, wrong_project = rig.workflow.read_text(), first_steps(backend)[2]

    def connect(*replacements):
        rig.save(rig.workflow, sound)
        edit(rig, *replacements)
        return Connection(load_workflow(rig.workflow, environ=rig.env).tracker)

    def complaints(*replacements):
        findings = connect(*replacements).client().check()
        assert findings and backend.secret not in str(findings)
        return {finding.id: finding.message for finding in findings if finding.status != "ok"}

    assert complaints() == {} and not connect().fetch().unreadable and connect().tools()
    assert wrong_project[1] in complaints(wrong_project)["scope"]
    assert "In Porgress" in complaints(("In Progress]", "In Porgress]"))["states"]
    backend.server.inject("expired_token")
    assert re.search(r"api_key|mcp\.token", complaints()["credential"])


@on(Linear, Jira)
def test_the_check_names_a_review_state_that_the_tracker_lacks(backend):
    assert backend.connect(delivers=True).client().check()[-1].status == "ok"
    backend.review_state = "Checking"

    finding = backend.connect(delivers=True).client().check()[-1]

    assert finding.status == "error" and re.search(r"no state is named Checking.*In Review", finding.message)


@on(GitHub)
def test_doctor_shows_the_findings_and_not_the_token(backend, make_rig):
    follow_the_starter(backend, rig := make_rig())
    edit(rig, ("In Progress]", "In Porgress]"))
    backend.seed("The one candidate")

    result = rig.run("doctor", "--live", seconds=120)

    assert re.findall(r"\[(?:error|warning)\] (live_tracker\w*):", result.stdout) == ["live_tracker_states"], result
    assert "1 candidate issue(s)" in result.stdout and backend.secret not in result.stdout + result.stderr


@on(Linear)
@pytest.mark.parametrize("example", ["kitchen-sink", "linear-legacy"])
def test_an_existing_linear_workflow_runs_an_issue_to_done(backend, make_rig, example):
    rig, server = make_rig(), backend.server
    tools = rig.root / "bin"
    tools.mkdir()
    (tools / "codex-acp").write_text(f"#!/bin/sh\nexec {bridge_of(rig)}\n")
    (tools / "codex-acp").chmod(0o755)
    subprocess.run(["git", "init", "-q", rig.root / "payments"], check=True)
    rig.env |= {"LINEAR_API_KEY": backend.secret, "PAYMENTS_REPO": str(rig.root / "payments")}
    (rig.home / ".bash_profile").write_text(f"PATH={tools}:$PATH\n")
    rig.env["PATH"] = f"{tools}:{rig.env['PATH']}"
    rig.save(rig.workflow, (EXAMPLES / f"WORKFLOW.{example}.md").read_text())
    indent = re.search(r"( +)api_key:", rig.workflow.read_text())[1]
    edit(rig, ("api_key:", f"endpoint: {server.url}/graphql\n{indent}api_key:"))
    edit(rig, ("\ntracker:", f"\nsandbox: {{write: [{rig.root}]}}\ntracker:"))  # For the probe alone.
    project = server.add_project("1a2b3c4d5e6f") if example == "linear-legacy" else server.projects[0]
    script = '@probe id ENG-1\n@probe tool linear_update_status {"issueId": "ENG-1", "status": "Done"}'
    issue = backend.seed("Pay", "Todo", script, project=project, assignee=server.me, labels=[{"name": "Team:Backend"}])

    rig.serve("--port", str(rig.port))

    until("the issue is done", lambda: backend.state(issue.id) == "Done", 90)
    assert "lorenz-workspaces" in rig.events("start")[0]["cwd"]
    until("its workspace is removed", lambda: not list(rig.home.glob("lorenz-workspaces/*/ENG-1*")), 90)


@on(Linear)  # test_reads.py shows that every provider's faults look the same to the daemon.
@pytest.mark.slow
def test_no_fault_stops_a_live_run_or_loses_a_comment(backend, make_rig):
    issue = backend.seed("Long")
    prompt = (
        "@probe id {{ issue.identifier }}\n@probe work\n@probe wait go\n"
        + "@probe turn\n@probe work\n@probe sleep 0.3\n" * 300
    )
    rig = make_rig(backend.workflow() | {"polling": {"interval_ms": 200}, "agent": {"max_turns": 300}}, prompt)
    # The real waits between retries would cost 15 s and more for each fault.
    (rig.root / "sitecustomize.py").write_text(
        "from lorenz.remote.limiter import timing\n"
        "timing.first_retry, timing.timeout, timing.poll_patience = 0.005, 1.5, 1.5\n"
    )
    rig.env["PYTHONPATH"] = str(rig.root)
    rig.serve()
    until("the agent is at work", lambda: rig.events("waiting"), 90)

    def failures():
        return len(rig.logged("poll_error")), len(rig.logged("reconcile_refresh_failed"))

    for fault in backend.faults:
        backend.server.inject(fault)
        backend.person_comments(issue.id, f"Written during {fault}.")
        before = failures()
        until(f"{fault} fails a poll and a refresh", lambda old=before: all(map(int.__lt__, old, failures())), 90)
    backend.server.heal()
    rig.open_gate("go")

    def told():
        return "".join(event["text"] for event in rig.events("prompt"))

    until("the agent has the last comment", lambda: f"during {fault}." in told(), 90)
    assert [told().count(f"during {fault}.") for fault in backend.faults] == [1] * len(backend.faults)
    assert (len(rig.events("start")), rig.events("cancel"), rig.logged("run_reconciled")) == (1, [], [])
    assert (rig.workspaces / issue.identifier).is_dir() and backend.secret not in rig.event_log()


@on(Linear, GitHub, SlackBackend)
def test_lorenz_move_works_with_no_daemon_and_through_one(backend, make_rig):
    issue = backend.seed("Any")
    rig = make_rig(backend.workflow())

    assert rig.run("move", issue.identifier, "in", "progress").stdout == f"Moved {issue.identifier} to In Progress.\n"
    backend.move(issue.id, "Done")
    rig.serve()
    assert rig.run("pause").returncode == 0
    assert rig.run("move", issue.identifier, "todo").stdout == f"Moved {issue.identifier} to Todo.\n"
    assert backend.state(issue.id) == "Todo"
