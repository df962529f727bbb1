import json
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from lorenz import sdk
from lorenz.session import executors
from lorenz.workflow.errors import WorkflowError
from lorenz.workflow.load import load_workflow, parse_workflow
from lorenz.workflow.template_checks import check_templates
from tests.support.rig import until

PROJECT = Path(__file__).parents[3]
EXAMPLE = PROJECT / "examples" / "todo-tracker"
EXECUTOR = """
from lorenz import sdk

class Shell(sdk.Conversation):
    def __init__(self, context):
        self.context = context

    def turn(self, prompt):
        process = self.context.spawn(self.context.options["script"])
        said = {"type": "text", "text": process.stdout.read().decode()}
        self.context.report({"sessionUpdate": "agent_message_chunk", "content": said})
        self.context.spend(30, 3, 0.5)

class Executor(sdk.AgentExecutor):
    option_keys = ("script",)

    def open(self, context):
        return Shell(context)

shell = Executor()
"""


def todo_project(rig, provider, **more):
    (rig.root / "todo" / "Todo").mkdir(parents=True)
    (rig.root / "todo/Todo/typo.txt").write_text('Fix it\n@probe tool todo_update_status {"status": "Done"}\n')
    rig.configure({"trackers": {"board": {"provider": provider, "path": "todo"}}, **more})


def assert_it_runs_to_done(rig, server_name):
    result = rig.run("--once")
    assert (rig.root / "todo/Done/typo.txt").exists(), result
    assert rig.events("session/new")[0]["params"]["mcpServers"][0]["name"] == server_name


def test_the_manual_shows_the_example_as_it_is():
    assert (EXAMPLE / "lorenz_todo.py").read_text() in (PROJECT / "docs" / "plugins.md").read_text()


@pytest.mark.slow
def test_the_example_installs_as_a_package_and_gets_the_pack_of_its_own_name(make_rig, tmp_path):
    offline = ["--no-index", "--no-build-isolation", "--no-deps", "--quiet"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", tmp_path, EXAMPLE], check=True)
    rig = make_rig()
    rig.env["PYTHONPATH"] = str(tmp_path)
    todo_project(rig, "todo")
    assert_it_runs_to_done(rig, "lorenz_todo")


def test_the_example_also_works_as_a_file_beside_the_workflow(make_rig):
    rig = make_rig()
    shutil.copy(EXAMPLE / "lorenz_todo.py", rig.root / "Todo.py")
    todo_project(rig, "./Todo.py#provider", tools={"./Todo.py#pack": {}})
    assert_it_runs_to_done(rig, "lorenz_provider")
    assert rig.logged("tracker_provider_loaded") == [f"{rig.root}/Todo.py#provider"]


def test_an_executor_is_traced_counted_and_timed_out_like_any_agent(make_rig):
    rig = make_rig()
    (rig.root / "agents.py").write_text(EXECUTOR)
    quick = {"executor": "./agents.py#shell", "script": "echo hello from $PWD"}
    stuck = quick | {"script": "sleep 600", "stall_timeout_ms": 1000}
    rig.configure({"agent": {"kind": "quick", "max_turns": 1}, "agents": {"quick": quick, "stuck": stuck}})
    name, _ = rig.issue(1), rig.issue(2, labels=("Lorenz:stuck",))
    assert rig.run("--once").returncode == 0
    until("no process is left", lambda: not rig.processes())
    runs = {run["agent_kind"]: run for run in json.loads(rig.run("runs", "--json").stdout)["runs"]}
    assert (runs["quick"]["tokens"]["total_tokens"], runs["quick"]["cost"]["estimated_cost_usd"]) == (33, 0.5)
    assert (runs["quick"]["outcome"], runs["stuck"]["outcome"]) == ("success", "stalled")
    assert f"hello from {rig.workspaces / name}" in rig.trace(name)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ("tracker: {kind: ./tracker.js#default}", "tracker_provider_unavailable.*JavaScript.*docs/plugins.md"),
        ("tracker: {kind: '@acme/tracker'}", "JavaScript.*docs/plugins.md"),
        ("tracker: {kind: ./fine.py}", "tracker_provider_invalid_specifier"),
        ("tracker: {kind: ./absent.py#x}", "tracker_provider_module_invalid.*No such file"),
        ("tracker: {kind: ./broken.py#x}", r"ZeroDivisionError.*broken.py, line 2"),
        ("tracker: {kind: ./fine.py#shell}", "is not a TrackerProvider"),
        ("tracker: {kind: memory}\nworker: {worker_pool: {driver: ./d.mjs}}", "worker_pool_driver.*JavaScript"),
        ("tracker: {kind: memory}\nagents: {a: {executor: ./fine.py#shell, scrpit: x}}", "unsupported agent option"),
    ],
)
def test_a_plugin_that_cannot_be_used_is_named_with_its_line(tmp_path, settings, complaint):
    (tmp_path / "fine.py").write_text(EXECUTOR)
    (tmp_path / "broken.py").write_text("x = 1\nx / 0\n")
    with pytest.raises(WorkflowError, match=complaint) as failure:
        load_workflow(tmp_path / "WORKFLOW.md", source=f"---\n{settings}\n---\n", environ={})
    assert all(problem.line for problem in failure.value.problems)


def test_a_plugin_loads_from_a_folder_with_a_hash_in_its_name(tmp_path):
    shutil.copytree(EXAMPLE, folder := tmp_path / "C#")
    source = "---\ntracker: {kind: './lorenz_todo.py#provider', path: todo}\n---\n"
    assert load_workflow(folder / "WORKFLOW.md", source=source, environ={}).tracker.provider.endswith(".py#provider")


def test_loading_a_workflow_imports_no_http_client():
    """The supervisor loads it, and every Session is forked from there."""
    script = (
        "import sys, lorenz.tracker.actor; from lorenz.workflow import plugins\n"
        "for name in plugins.installed(plugins.TOOL_PACKS): plugins.tracker_provider(name), plugins.tool_pack(name)\n"
        "print(*sys.modules)"
    )
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "lorenz.tracker.linear" in imported and "requests" not in imported


def test_an_executor_can_neither_spend_a_negative_cost_nor_start_a_process_after_its_run(monkeypatch):
    contexts, host = [], Mock()

    def open_conversation(context):
        contexts.append(context)
        return Mock(spec=sdk.Conversation)

    monkeypatch.setattr("lorenz.workflow.plugins.agent_executor", lambda _: Mock(open=open_conversation))
    agent = executors.PluginAgent(host, Mock(turn_timeout_ms=0, stall_timeout_ms=0), "/", Mock(), (), Mock())
    agent.open()
    agent.close()

    with pytest.raises(ValueError, match="0 or more"):
        contexts[0].spend(1, 1, -5)
    with pytest.raises(TypeError, match="as a dict, not str"):
        contexts[0].report("hello")
    with pytest.raises(RuntimeError, match="the run is over"):
        contexts[0].spawn("sleep 600")
    host.spawn.assert_not_called()


def test_an_executor_whose_open_returns_nothing_fails_the_run_with_that_cause(tmp_path):
    (tmp_path / "agents.py").write_text(EXECUTOR.replace("return Shell(context)", "Shell(context)"))
    record = Mock(executor=f"{tmp_path}/agents.py#shell", turn_timeout_ms=0, stall_timeout_ms=0)
    agent = executors.PluginAgent(Mock(), record, "/", Mock(), (), Mock(one_line=lambda text, limit: text))

    with pytest.raises(executors.AgentError, match="`open` returned None, but must return Conversation"):
        agent.open()


@pytest.mark.parametrize("tracker", ["linear", "jira", "jira-mcp", "github", "gitlab", "gitea", "slack", "discord"])
def test_init_writes_a_workflow_for_each_tracker_whose_prompt_renders(make_rig, tracker):
    rig = make_rig()
    result = rig.run("init", "--force", "--tracker", tracker)
    assert result.returncode == 0 and "lorenz add" not in result.stdout, result
    workflow = parse_workflow(rig.workflow, environ={})
    assert (workflow.tracker.provider, workflow.deprecations, check_templates(workflow)) == (tracker, {}, [])
    assert f"{tracker.removesuffix('-mcp')}_update_status" in workflow.prompt and "local_" not in workflow.prompt
