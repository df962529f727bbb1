"""The tool pack, the driver and the executor of docs/plugins.md, run from the page's own text, and with mistakes."""

import json
import re
import subprocess
from pathlib import Path
from unittest.mock import Mock

import pytest

from lorenz import sdk
from lorenz.model.messages import Fetch
from lorenz.pool.calls import carry_out
from lorenz.pool.state import Call, Source
from lorenz.session.executors import PluginAgent
from lorenz.tracker import answers
from lorenz.tracker.connection import Connection
from lorenz.workflow.errors import WorkflowError
from lorenz.workflow.load import load_workflow
from lorenz.workflow.plugins import agent_executor

PAGE = (Path(__file__).parents[2] / "docs" / "plugins.md").read_text()
FILES = {
    "A tracker": "lorenz_todo.py",
    "A tool pack": "notes.py",
    "A worker driver": "inventory.py",
    "An agent executor": "piped.py",
}


@pytest.fixture
def load(tmp_path):
    """Loads a section's code and settings as the page has them, or with one text of the code replaced."""

    def load(heading, right="", wrong="", tracker="memory"):
        section = PAGE.partition(f"\n## {heading}\n")[2]
        code, settings = (re.search(rf"(?s)```{kind}\n(.*?)```", section)[1] for kind in ("python", "yaml"))
        assert right in code
        (tmp_path / FILES[heading]).write_text(code.replace(right, wrong))
        settings = settings.replace("provider: todo", "provider: ./lorenz_todo.py#provider")
        settings += "" if heading == "A tracker" else f"tracker: {{kind: {tracker}}}\n"
        return load_workflow(tmp_path / "WORKFLOW.md", source=f"---\n{settings}---\n", environ={"HOME": str(tmp_path)})

    return load


def list_workers(workflow, state):
    source = Source(workflow.worker.driver, workflow.worker.options)
    return carry_out(Call(id=1, verb="workers", source=source, deadline=0, timeout_ms=1, ssh_timeout_ms=1), "me", state)


def test_the_tracker_finds_its_folder_beside_the_workflow(load, tmp_path):
    (tmp_path / "todo" / "Todo").mkdir(parents=True)
    (tmp_path / "todo" / "Todo" / "fix-typo.txt").write_text("Fix the typo\n")

    assert [issue.title for issue in Connection(load("A tracker").tracker).fetch().issues] == ["Fix the typo"]


def test_the_pack_searches_its_file(load, tmp_path):
    (tmp_path / "notes.txt").write_text("Deploy on Monday\nTest every day\n")

    found = Connection(load("A tool pack").tracker).call("notes_search", {"word": "Monday"}, "1")

    assert found == {"lines": ["Deploy on Monday"]}


def test_the_driver_lists_the_hosts_of_its_file(load, tmp_path):
    (tmp_path / "hosts.txt").write_text("a.invalid\nme@b.invalid\n")

    workers = list_workers(load("A worker driver"), tmp_path).workers

    assert [(worker.host, worker.via) for worker in workers] == [("a.invalid", "ssh"), ("me@b.invalid", "ssh")]


def test_the_executor_pipes_a_turn_through_its_command_and_fails_with_it(load):
    executor, updates = agent_executor(load("An agent executor").profile("Todo").agents["mine"].executor), []

    def spawn(line):
        return subprocess.Popen(["sh", "-c", line], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def turn(command):
        given = {"options": {"program": command}, "workspace": "/", "mcp_url": "url", "mcp_token": "token"}
        executor.open(sdk.AgentContext(**given, spawn=spawn, report=updates.append, spend=Mock())).turn("Work.")

    turn("cat")
    assert json.loads(updates[0]["content"]["text"]) == {"prompt": "Work.", "mcp_url": "url", "mcp_token": "token"}
    with pytest.raises(RuntimeError, match="status 3"):
        turn("cat; exit 3")


@pytest.mark.parametrize(
    ("heading", "right", "wrong", "complaint"),
    [
        ("A tool pack", "pack = Notes()", "pack = Notes", r"It is a class. Add a line such as `plugin = Notes\(\)`"),
        ("A tool pack", "pack = Notes()", "notes = Notes()", "the file defines no `pack`"),
        ("A tool pack", '("file",)', '("file")', "option_keys is one string.*with a comma"),
        ("A tool pack", "def tools(", "def tool(", "abstract.*tools.*notes.py, line 23"),
        ("A tool pack", "options.get(", "options.gt(", "checking the options failed: AttributeError.*py, line 10"),
        ("A tool pack", '{"file": str(', '{"file": (', "`configure` returned a value that is not JSON.*PosixPath"),
        ("A tool pack", "schema = {", "schema = options['x'], {", "listing the tools.*KeyError.*notes.py, line 19"),
        ("An agent executor", "return options", "pass", "`configure` returned None, but must return dict"),
        ("A worker driver", "disposable = False", "", "has no `provision`.*`disposable = False`"),
    ],
)
def test_a_mistake_is_refused_when_the_workflow_loads(load, heading, right, wrong, complaint):
    with pytest.raises(WorkflowError, match=complaint):
        load(heading, right, wrong, tracker="local")


def test_an_executors_option_that_has_the_name_of_one_of_lorenzs_keys_gets_a_warning(tmp_path):
    code = re.search(r"(?s)```python\n(import json\n\nfrom.*?)```", PAGE)[1]
    (tmp_path / "piped.py").write_text(code.replace('("program",)', '("program", "turn_timeout_ms")'))
    agent = "{executor: ./piped.py#executor, program: x, turn_timeout_ms: 5}"
    source = f"---\ntracker: {{kind: memory}}\nagents: {{a: {agent}}}\n---\n"

    (warning,) = load_workflow(tmp_path / "WORKFLOW.md", source=source, environ={}).warnings
    assert warning.startswith("agents.a.turn_timeout_ms is a key of Lorenz's own")


def test_an_executor_may_return_a_conversation_that_has_no_base_class(load):
    record = load("An agent executor", "Turns(sdk.Conversation):", "Turns:").profile("Todo").agents["mine"]
    transcript = Mock()

    PluginAgent(Mock(), record, "/", Mock(), (), transcript).open()

    assert transcript.record.call_args.args[0] == "session_started"


@pytest.mark.parametrize(("ids", "method"), [(None, "by_states"), (("1",), "by_ids")])
def test_a_tracker_that_returns_no_listing_is_told_so(load, tmp_path, ids, method):
    (tmp_path / "todo").mkdir()
    settings = load("A tracker", "sdk.Listing(tuple(issues), unreadable)", "issues").tracker

    error = answers.fetch(Connection(settings), Fetch("1", settings, ids)).error

    assert error.startswith(f"`{method}` returned a value of type list, but must return Listing.")


def test_a_bug_is_reported_with_the_plugins_line_and_not_a_librarys(load, tmp_path):
    workflow = load("A worker driver", 'Path(context.options["file"]).read_text()', '__import__("yaml").safe_load("[")')

    assert list_workers(workflow, tmp_path).error.endswith(f"(in {tmp_path}/inventory.py, line 16)")
