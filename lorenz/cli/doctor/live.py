"""`doctor --live`: what only trying can show."""

import http.server
import os
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from lorenz.cli.doctor import forge, hosts, workspace
from lorenz.cli.doctor.check import Check
from lorenz.git.source import Source
from lorenz.hosts.host import Host
from lorenz.model.issue import Issue
from lorenz.model.routing import unknown_route
from lorenz.model.settings import AgentRecord, Protection, Workflow
from lorenz.sandbox.sandbox import Sandbox
from lorenz.session.acp.listener import LACKS_TOOLS
from lorenz.session.acp.run_settings import RunSettings
from lorenz.session.agents import AgentError, McpServer
from lorenz.session.opening import AgentSetup, open_agent
from lorenz.session.transcript import Transcript
from lorenz.tracker.connection import Connection, describe
from lorenz.workflow.redaction import Redactor

NO_ISSUE = Issue(id="doctor", identifier="doctor", title="lorenz doctor", state="Todo", state_type="unstarted")


def checks(workflow: Workflow, records: dict[str, AgentRecord]) -> Iterator[Check]:
    yield from _tracker(workflow)
    of_the_forge, remote = forge.live(workflow.forge, workflow.workspace.base) if workflow.forge else ([], None)
    yield from of_the_forge
    with _nowhere() as url:
        if workflow.worker.driver == "local":
            yield from _this_machine(workflow, records, url, remote)

        def try_agent(name: str, record: AgentRecord, host: Host, cwd: str) -> Iterator[Check]:
            protection: Protection = "machine" if workflow.sandbox.enabled else "off"
            sandbox = Sandbox(host, protection, workflow.sandbox, cwd, f"{cwd}/doctor")
            return _agent(workflow, url, name, record, sandbox, cwd)

        yield from hosts.checks(workflow, records, try_agent)


def _this_machine(
    workflow: Workflow, records: dict[str, AgentRecord], url: str, remote: Source | None
) -> Iterator[Check]:
    """Without the forge's repository, `remote`, the workspace starts from `workspace.repo`."""
    with workspace.scratch_workspace(workflow, NO_ISSUE, _transcript(workflow), remote is not None) as (fresh, spec):
        yield (prepared := workspace.prepare(fresh, spec, remote))
        os.makedirs(fresh.path, exist_ok=True)  # The agents are worth trying in any case.
        for name, record in records.items():
            yield from _agent(workflow, url, f"live_agent_{name}", record, fresh.sandbox, fresh.path)
        if prepared.status == "ok" and "verify" in workflow.hooks.scripts:
            yield workspace.verify(fresh, workflow)
        yield from workspace.clean_up(fresh)


def _transcript(workflow: Workflow) -> Transcript:
    return Transcript(None, NO_ISSUE, "doctor", 0, Redactor(workflow.secrets), lambda _important: None)


def _tracker(workflow: Workflow) -> Iterator[Check]:
    connection = Connection(workflow.tracker)
    try:
        findings = connection.client().check()
        yield from (Check(each.status, f"live_tracker_{each.id}", each.message) for each in findings)
        if any(each.status == "error" for each in findings):
            return
        listing, tools = connection.fetch(), connection.tools()
    except Exception as error:  # A provider may be anyone's code.
        yield Check("error", "live_tracker", describe(error))
        return
    found = f"{len(listing.issues)} candidate issue(s), {len(tools)} tool(s) for agents"
    yield Check("ok", "live_tracker", f"The {workflow.tracker.provider} tracker answered: {found}.")
    yield from (Check("warning", "live_issue", fault) for fault in listing.unreadable.values())
    for issue in listing.issues:
        if remark := unknown_route(issue, workflow):
            fix = "Correct the label, or list the route in tracker.dispatch.only_routes."
            yield Check("warning", "live_route", f"{issue.identifier}: {remark}. {fix}")


def _agent(workflow: Workflow, url: str, name: str, record: AgentRecord, sandbox: Sandbox, cwd: str) -> Iterator[Check]:
    transcript, withheld = _transcript(workflow), set(workflow.credential_env) - set(record.pass_env)
    setup = AgentSetup(sandbox, cwd, McpServer("lorenz", url, secrets.token_hex(16)), withheld, transcript)
    run, began = RunSettings(protection=sandbox.protection, has_rules=workflow.approvals.has_rules), time.monotonic()
    try:
        with open_agent(record, setup, run) as agent:
            agent.open()
            took = time.monotonic() - began
    except AgentError as error:
        yield Check("error", name, f"{error}{sandbox.advice(str(error))}")
        return
    yield Check("ok", name, f"A session opened in {took:.1f} s. Some agents find a missing login only at a prompt.")
    for event in transcript.take_events():
        if event.type == "agent_warning" and LACKS_TOOLS not in event.message:  # It was given none.
            yield Check("warning", name, event.message.removeprefix(f"{NO_ISSUE.identifier} "))


class _Silent(http.server.BaseHTTPRequestHandler):
    """Refuses every request, and logs nothing."""

    def log_message(self, *_: object, **__: object) -> None:
        pass


@contextmanager
def _nowhere() -> Iterator[str]:
    """A session must be given an MCP address. This one refuses everything, and is certain to be nobody else's."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Silent) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/mcp"
        finally:
            server.shutdown()
