"""An `AcpAgent` on this machine, with its trace and events at hand."""

import json
import os
import sys
from pathlib import Path

from lorenz.hosts.local import LocalHost
from lorenz.model.issue import Issue
from lorenz.model.settings import AgentRecord
from lorenz.model.traces import usual_trace_folder
from lorenz.session.acp.agent import AcpAgent
from lorenz.session.agents import McpServer
from lorenz.session.transcript import Transcript
from lorenz.workflow.redaction import Redactor

PYTHON = f"{os.path.realpath(sys.executable)} -SI"
ISSUE = Issue(id="id-1", identifier="ENG-1", title="A task", state="Todo", state_type="unstarted")
SECRET, TOKEN = "lin_hunter2hunter2", "mcp0123456789abcdef"


class Run:
    def __init__(
        self, root: Path, command: str, *, kind="custom", mcp_url="http://mcp.invalid/mcp", host=None, **record
    ):
        self.mcp_url = mcp_url
        self.workspace = root / "workspace"
        self.workspace.mkdir(exist_ok=True)
        self.trace_file = usual_trace_folder(root / "traces", ISSUE.id).trace
        self.transcript = Transcript(
            usual_trace_folder(root / "traces", ISSUE.id).trace,
            ISSUE,
            "run-1",
            0,
            Redactor([SECRET, TOKEN]),
            lambda _: None,
        )
        record = AgentRecord(kind=kind, bridge_command=command, **record)
        mcp = McpServer("lorenz_local", mcp_url, TOKEN)
        self.agent = AcpAgent(host or LocalHost(), record, str(self.workspace), mcp, ["TRACKER_KEY"], self.transcript)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.agent.close()
        self.transcript.close()

    @property
    def progress(self):
        return self.transcript.progress

    def turn(self, text):
        return self.agent.turn(text, full_prompt="THE FULL PROMPT")

    def lines(self):
        return [json.loads(line) for line in self.trace_file.read_bytes().split(b"\n")[:-1]]

    def messages(self, kind):
        return [line["message"] for line in self.lines() if line["type"] == kind]

    def said(self):
        updates = [message["update"] for message in self.messages("session_notification")]
        return [update["content"]["text"] for update in updates if update["sessionUpdate"] == "agent_message_chunk"]


def use_environment(monkeypatch, env):
    """Agents inherit this process's environment, so it is emptied for the test."""
    for name in list(os.environ):
        if not name.startswith("PYTEST_"):
            monkeypatch.delenv(name)
    for name, value in env.items():
        monkeypatch.setenv(name, value)
