"""Setting an agent up in its sandbox, and ending it."""

import secrets
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from lorenz.hosts.host import UnreachableError
from lorenz.model.bridges import expected_family
from lorenz.model.settings import AgentRecord
from lorenz.sandbox.sandbox import Sandbox
from lorenz.session.acp import codex, launch, opencode
from lorenz.session.acp.agent import AcpAgent
from lorenz.session.acp.approvals import ApprovalQueue
from lorenz.session.acp.run_settings import RunSettings
from lorenz.session.agents import AgentError, McpServer
from lorenz.session.executors import PluginAgent
from lorenz.session.transcript import Transcript

CODEX_RELAY = Path(launch.__file__).with_name("codex_relay.cjs")
OPENCODE_PLUGIN = CODEX_RELAY.with_name("opencode_plugin.mjs")


class AgentSetup(NamedTuple):
    """Where an agent works, and what it is connected to."""

    sandbox: Sandbox
    cwd: str
    mcp: McpServer
    withheld: Collection[str]
    transcript: Transcript
    approvals: ApprovalQueue | None = None


@contextmanager
def open_agent(
    record: AgentRecord, setup: AgentSetup, settings: RunSettings, conversation: str | None = None
) -> Iterator[AcpAgent | PluginAgent]:
    """Yield the agent, which starts nothing until its `open` is called. Raises AgentError."""
    sandbox, cwd, mcp, withheld, transcript, approvals = setup
    settings = codex.fitted(settings, record)
    with ExitStack() as stack:
        try:
            if launch.needs_codex_relay(record, settings):
                settings = replace(
                    settings, codex_relay=sandbox.install_program(CODEX_RELAY.name, CODEX_RELAY.read_bytes())
                )
            family = expected_family(record)
            if family == "opencode" and record.executor == "acp":
                plugin = sandbox.install_program(OPENCODE_PLUGIN.name, OPENCODE_PLUGIN.read_bytes())
                transcript.redactor.learn(password := secrets.token_hex(16))
                settings = replace(settings, env=opencode.environment(record.provider_config or {}, plugin, password))
            host = stack.enter_context(
                sandbox.for_agent(
                    record.bridge_command, family, transcript.warn, transcript.redactor.learn, conversation
                )
            )
        except UnreachableError as error:
            raise AgentError(str(error), fault="unreachable") from error
        except OSError as error:
            fix = "Check the permissions and free space. sandbox.enabled: false runs without one."
            raise AgentError(f"the sandbox could not be set up: {error}. {fix}", fault="setup") from error
        agent = (
            AcpAgent(host, record, cwd, mcp, withheld, transcript, approvals, settings)
            if record.executor == "acp"
            else PluginAgent(host, record, cwd, mcp, withheld, transcript, settings.allowance)
        )
        yield stack.enter_context(closing(agent))
