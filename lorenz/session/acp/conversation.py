"""Starting a bridge, and opening a conversation in it. ACP calls that a session."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from lorenz.model.json_values import Json, text_at
from lorenz.session.acp import claude, launch, modes, opencode, params
from lorenz.session.acp.bridge_process import BridgeLost, BridgeProcess, explain
from lorenz.session.acp.connection import AUTH_REQUIRED, RpcError
from lorenz.session.acp.options import Change
from lorenz.session.agents import AgentError
from lorenz.workflow.redaction import names_a_secret

RESTORE_FACTOR = 4  # A restore gets this many times `setup_timeout_ms`, since it replays the conversation.


def open_conversation(bridge: BridgeProcess, conversation: str | None) -> bool:
    """Start the bridge, and restore `conversation` or else open a new one. True if it was restored."""
    bridge.start()
    if conversation:
        try:
            if _restore(bridge, conversation):
                return True
        except BridgeLost as error:  # The saved conversation may be what kills it.
            bridge.transcript.warn(f"conversation {conversation} could not be restored: {error}")
            bridge.start()
    try:
        session = _request_session(bridge, "session/new", {}, bridge.setup_seconds)
    except RpcError as error:
        raise bridge.failure(f"acp new session failed: {explain(error)}", cause=error) from error
    if not text_at(session, "sessionId"):
        raise bridge.failure("acp new session failed: the bridge's answer has no sessionId")
    bridge.listener.measure(lambda meter: meter.cost_starts_at(0))
    _enter(bridge, session["sessionId"], session, "started")
    return False


def _restore(bridge: BridgeProcess, conversation: str) -> bool:
    problem, seconds = "the agent can neither resume nor load a session", RESTORE_FACTOR * bridge.setup_seconds
    for method in launch.restore_methods(bridge.greeting):
        bridge.listener.replaying = True  # Until the next turn, as a replay may trail the answer.
        try:
            session = _request_session(bridge, method, {"sessionId": conversation}, seconds)
        except RpcError as error:
            problem = str(error)
        else:
            _enter(bridge, conversation, session, "resumed")
            if question := claude.cost_question(bridge.greeting):
                with suppress(RpcError):
                    bridge.call("session/prompt", bridge.prompt_params(question))
            return True
    bridge.listener.replaying = False
    bridge.transcript.warn(f"conversation {conversation} could not be restored, so a new one starts: {problem}")
    return False


def _request_session(bridge: BridgeProcess, method: str, request: Json, seconds: float) -> Any:
    def is_secret(name: str, value: str) -> bool:
        return names_a_secret(name) or bridge.transcript.redactor.text(value) != value

    family, mcp = bridge.listener.family, replace(bridge.mcp, url=bridge.mcp.url_on(bridge.host))
    request = request | params.for_session(family, bridge.cwd, mcp, bridge.run)
    if family == "claude":
        config, spent = bridge.record.provider_config or {}, bridge.transcript.progress.usage.cost_usd or 0
        request["_meta"] = claude.session_meta(config, mcp.token, bridge.run, spent, is_secret)
    try:
        return bridge.call(method, request, seconds)
    except RpcError as error:
        # Only on demand: authenticating replaces the login that the user has saved.
        auth_method = launch.key_auth_method(bridge.greeting)
        if error.code != AUTH_REQUIRED or not auth_method:
            raise
        try:
            bridge.call("authenticate", {"methodId": auth_method})
        except RpcError as refusal:
            raise RpcError(AUTH_REQUIRED, f"{error}: {refusal}") from refusal
    return bridge.call(method, request, seconds)


def _enter(bridge: BridgeProcess, session_id: str, session: Any, how: str) -> None:
    listener, transcript = bridge.listener, bridge.transcript
    listener.session_id = session_id
    transcript.set_progress(session_id=session_id)
    transcript.record("session_started", f"session {how} ({session_id})")
    if model := launch.model_of(session):
        listener.set_model(model)
    if refusal := launch.refusal(bridge.record, listener.family, session, bridge.run, listener.opencode_plugin):
        raise AgentError(refusal)
    if listener.family == "opencode" and listener.opencode_plugin is None:
        transcript.warn(opencode.NO_PLUGIN)
    _configure(bridge, session_id, session)


def _configure(bridge: BridgeProcess, session_id: str, session: Any) -> None:
    record, family = bridge.record, bridge.listener.family
    mode, warning = modes.choose_mode(record, family, session, bridge.run)
    bridge.transcript.warn(warning)
    changes, warnings = launch.session_options(record, family, session, bridge.run)
    bridge.transcript.warn(" ".join(warnings))
    if mode:
        changes = [*changes, Change("session/set_mode", {"modeId": mode}, "mode", mode)]
    for change in changes:
        try:
            bridge.call(change.method, {"sessionId": session_id, **change.params})
        except RpcError as error:  # To go on might give the agent more rights than it was meant to have.
            raise bridge.failure(f"acp set {change.key} {change.value} failed: {error}") from error
        if change.is_model:
            bridge.listener.set_model(change.value)
