"""`Agent` against real processes that misbehave on cue."""

import json
import os
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import jsonschema
import pytest

from lorenz.hosts.local import LocalHost
from lorenz.model.runs import Usage
from lorenz.session.acp import bridge_process, prompt
from lorenz.session.acp.recovery import CARRY_ON
from lorenz.session.agents import AgentError, Interrupted
from tests.support.agents import harness
from tests.support.agents.harness import PYTHON, SECRET, TOKEN, Run, use_environment
from tests.support.rig import PROBE, alive, until

PUPPET = Path(harness.__file__).with_name("puppet_bridge.py")
END = ("result", {"stopReason": "end_turn"})
DIE = ("exit", 3)
WORKING = ("update", {"sessionUpdate": "tool_call", "toolCallId": "t1", "title": "make test"})
CANCELLED = {"session/cancel": [[("end_prompt", {"stopReason": "cancelled"})]]}
OPTIONS = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_always", "reject_once", "allow_once")]
PERMISSION = {"sessionId": "s1", "toolCall": {"toolCallId": "t1"}, "options": OPTIONS}


def say(text):
    return ("update", {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}})


def ask(method, **params):
    return ("ask", {"method": method, "params": params})


def greeting(**result):
    return {"initialize": [[("result", {"protocolVersion": 1, **result})]]}


def prompts(*calls):
    return {"session/prompt": calls}


LOADS = greeting(agentCapabilities={"loadSession": True})


@pytest.fixture(autouse=True)
def scratch_environment(tmp_path, monkeypatch):
    use_environment(monkeypatch, {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin", "TRACKER_KEY": SECRET})


@pytest.fixture
def puppet(tmp_path):
    with ExitStack() as stack:

        def start(plan, **record):
            (tmp_path / "plan.json").write_text(json.dumps(plan))
            background = stack.enter_context(ThreadPoolExecutor(1))
            run = stack.enter_context(Run(tmp_path, f"{PYTHON} {PUPPET} {tmp_path}", **record))
            stack.callback(run.agent.interrupt)
            run.background = background
            run.received = lambda: [json.loads(line) for line in (tmp_path / "received").read_bytes().splitlines()]
            run.methods = lambda: [message["method"] for message in run.received() if "method" in message]
            run.answers = lambda: [m.get("result", m.get("error")) for m in run.received() if "method" not in m]
            run.prompts = lambda: [message["prompt"][0]["text"] for message in run.messages("turn_started")]
            return run

        yield start


def opened(run):
    run.agent.open()
    return run


def test_a_run_is_traced_and_leaves_nothing_behind(tmp_path):
    journal = tmp_path / "journal"
    steps = ["id A", f"say my key is {SECRET}, {TOKEN}", "work", "permission", "child setsid", "usage 90 10"]
    with Run(tmp_path, f"{PYTHON} {PROBE} {journal}") as run:
        assert run.agent.open() is False
        assert run.turn("\n".join(f"@probe {step}" for step in steps)) == 2
    seen = {line["event"]: line for line in map(json.loads, journal.read_text().splitlines())}

    assert "TRACKER_KEY" not in seen["start"]["env"]
    assert seen["session/new"]["params"]["mcpServers"][0]["headers"][0]["value"] == f"Bearer {TOKEN}"
    assert not alive(seen["child"]["child"]) and not alive(seen["start"]["pid"])
    assert run.said() == ["my key is [REDACTED], [REDACTED]"]
    assert (run.progress.turn_count, run.progress.tool_call_count, run.progress.usage) == (1, 2, Usage(90, 10, 100))
    assert run.lines()[-1]["turnId"] == f"{seen['session/new']['session']}-1"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("echo 'not logged in'; exit 1", "status 1; the bridge last printed: not logged in$"),
        (f"printf 'bad key {SECRET}' >&2; exit 2", r"status 2; the bridge last printed: bad key \[REDACTED\]$"),
        ("kill -9 $$", "exited with signal SIGKILL$"),
        ("/nowhere/codex-acp", "status 127.*npm install -g @agentclientprotocol/codex-acp@"),
        ("A=1 no-such-bridge --acp", "Install `no-such-bridge`, or correct agents.custom.bridge_command"),
    ],
)
def test_a_bridge_that_cannot_start_says_why(tmp_path, command, expected):
    with Run(tmp_path, command) as run, pytest.raises(AgentError, match=expected):
        run.agent.open()


def test_a_bridge_that_never_answers_is_given_up(puppet):
    run = puppet({"initialize": [[("wait", "never")]]}, setup_timeout_ms=300)
    with pytest.raises(AgentError, match=r"acp initialize timed out.*setup_timeout_ms"):
        run.agent.open()
    assert not alive(run.progress.executor_pid)


@pytest.mark.parametrize(
    ("answer", "kind", "expected"),
    [
        (("result", {"stopReason": "refusal"}), "turn_failed", "^acp_turn_failed: refusal$"),
        (("result", {"stopReason": "cancelled"}), "turn_cancelled", "^acp_turn_cancelled$"),
        (("result", [1]), "turn_failed", "no stopReason"),
        (("error", {"code": -32603, "message": "Oops", "data": {"details": "quota"}}), "turn_failed", r"^Oops \(quota"),
        (("error", 7), "turn_failed", "^7$"),
    ],
)
def test_a_turn_that_ends_badly_fails(puppet, answer, kind, expected):
    run = opened(puppet(prompts([answer])))
    with pytest.raises(AgentError, match=expected):
        run.turn("go")
    assert (run.lines()[-1]["type"], run.progress.turn_count) == (kind, 0)


def test_nothing_that_a_bridge_prints_ends_the_turn(puppet):
    chunk = (
        '{"method":"session/update","params":{"sessionId":"s1","update":'
        '{"sessionUpdate":"agent_message_chunk","content":{"text":"%s"}}}}\r\n'
    )
    junk = ["Welcome!", "42", "[]", "null", "\xff\xfe", '{"id":[],"result":1}', '{"id":99,"result":1}', "[" * 5000]
    steps = [("print", f"{line}\n\n") for line in junk]
    steps += [("print", chunk % r"half \ud83d"), ("print", chunk % "bad \xff"), ("print", '{"method":"_new"}\n')]
    run = opened(puppet(prompts([*steps, ask("terminal/create"), say("still here"), END])))

    run.turn("a lone \ud83d surrogate")

    assert run.said() == ["half ?", "bad \ufffd", "still here"]
    assert len("\n".join(run.messages("malformed")).split("\n")) == len(junk)
    assert run.answers() == [{"code": -32601, "message": "Method not found"}]


def test_a_50_mb_line_is_cut_and_still_understood(puppet):
    start = '{"method":"session/update","params":{"sessionId":"s1","update":{"sessionUpdate":"tool_call","rawInput":"'
    huge_call = [("print", start), ("megabytes", 50), ("print", '","toolCallId":"t9","title":"cat big.log"}}}\n')]
    run = opened(puppet(prompts([*huge_call, ("megabytes", 50), ("print", "\n"), END])))

    tracemalloc.start()
    try:
        assert run.turn("go") == 1
        assert tracemalloc.get_traced_memory()[1] < 30 << 20
    finally:
        tracemalloc.stop()
    assert run.trace_file.stat().st_size < 300_000
    assert run.messages("session_notification")[0]["update"]["rawInput"].endswith("[truncated]")
    assert run.messages("malformed")[0].endswith("[truncated]")


def test_an_oversized_write_is_refused_rather_than_cut(puppet, tmp_path):
    start = f'{{"id":5,"method":"fs/write_text_file","params":{{"path":"{tmp_path}/workspace/big","content":"'
    run = opened(puppet(prompts([("print", start), ("megabytes", 9), ("print", '"}}\n'), END])))
    run.turn("go")
    run.turn("again")
    assert "acp_message_too_large" in run.answers()[0]["message"]
    assert not (run.workspace / "big").exists()


def test_files_are_served_only_inside_the_workspace(puppet, tmp_path):
    inside = tmp_path / "workspace"
    inside.mkdir()
    (inside / "out").symlink_to(tmp_path)
    (inside / "dangling").symlink_to(tmp_path / "planted")
    os.mkfifo(inside / "pipe")
    steps = [
        ask("fs/write_text_file", path=f"{inside}/a/b.txt", content="one\r\ntwo\x0c2\r\nthree"),
        ask("fs/read_text_file", path=f"{inside}/a/b.txt", line=2, limit=1),
        ask("fs/read_text_file", path="a/b.txt"),
        ask("fs/read_text_file", path=f"{inside}/out/plan.json"),
        ask("fs/write_text_file", path=f"{inside}/dangling", content=""),
        ask("fs/write_text_file", path=f"{inside}-2/x", content=""),
        ask("fs/read_text_file", path=f"{inside}/pipe"),
        ask("fs/read_text_file", path=f"{inside}/none"),
    ]
    run = opened(puppet(prompts([*steps, END])))
    run.turn("go")

    assert run.answers()[:2] == [{}, {"content": "two\x0c2\r\n"}]
    assert [answer["message"].split(":")[0] for answer in run.answers()[2:]] == [
        "acp_fs_path_must_be_absolute",
        *["acp_fs_path_outside_workspace"] * 3,
        "acp_fs_not_a_file",
        "Resource not found",
    ]
    assert not (tmp_path / "planted").exists()
    assert run.answers()[3]["data"] == {"errorKind": "path_outside_workspace"}


def test_a_remote_agent_gets_no_files_of_this_machine(puppet, tmp_path):
    host = LocalHost()
    host.name = "worker-1"
    run = opened(
        puppet(prompts([ask("fs/write_text_file", path=f"{tmp_path}/workspace/x", content=""), END]), host=host)
    )
    run.turn("go")
    assert run.received()[0]["params"]["clientCapabilities"] == {}
    assert run.answers()[0]["code"] == -32601


def test_only_a_turns_first_notification_may_rename_the_session(puppet):
    def notification(session):
        return ("print", json.dumps({"method": "session/update", "params": {"sessionId": session}}) + "\n")

    run = opened(puppet(prompts([notification("real"), notification("other"), END], [END])))
    run.turn("go")
    run.turn("again")
    assert run.received()[-1]["params"]["sessionId"] == run.progress.session_id == "real"
    assert run.messages("malformed") == ["acp_session_update_mismatch: active session real, notification session other"]


def test_output_between_turns_is_traced(puppet, tmp_path):
    run = opened(puppet(prompts([END, ("wait", "idle"), say("afterthought")])))
    run.turn("go")
    (tmp_path / "idle").touch()
    until("the line is traced", lambda: run.said() == ["afterthought"])


@pytest.mark.parametrize(
    ("steps", "limits", "outcome", "expected"),
    [
        ([], {"stall_timeout_ms": 300}, "stalled", "^agent_stalled after 300ms$"),
        ([], {"stall_timeout_ms": 0, "turn_timeout_ms": 300}, "failed", "^acp turn timed out after 300ms"),
        ([WORKING], {"stall_timeout_ms": 900, "tool_timeout_ms": 1500}, "stalled", "^agent_tool_timeout.*make test$"),
    ],
)
def test_each_limit_cancels_the_turn_and_has_its_own_message(puppet, steps, limits, outcome, expected):
    run = opened(puppet(prompts(steps) | CANCELLED, **limits))
    with pytest.raises(AgentError, match=expected) as raised:
        run.turn("go")
    assert raised.value.outcome == outcome
    assert run.methods()[-1] == "session/cancel"


def test_a_session_that_was_frozen_sees_no_stall(tmp_path):
    (tmp_path / "plan.json").write_text(json.dumps(prompts([say("busy"), ("wait", "thawed"), END])))
    script = f"""
import pathlib, threading, os, signal
from tests.support.agents.harness import Run
from tests.support.rig import until
with Run(pathlib.Path({str(tmp_path)!r}), "{PYTHON} {PUPPET} {tmp_path}", stall_timeout_ms=2000) as run:
    run.agent.open()
    threading.Thread(target=lambda: until("a word", run.said) and os.kill(os.getpid(), signal.SIGSTOP)).start()
    run.turn("go")
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=PUPPET.parents[2]) as session:
        os.waitid(os.P_PID, session.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        for seconds, then in ((2.5, lambda: session.send_signal(signal.SIGCONT)), (0.4, (tmp_path / "thawed").touch)):
            with pytest.raises(subprocess.TimeoutExpired):  # Time passing is the subject here.
                session.wait(seconds)
            then()
    assert session.returncode == 0


def test_an_interrupt_cancels_and_keeps_the_usage(puppet):
    answer = ("end_prompt", {"stopReason": "cancelled", "usage": {"inputTokens": 5, "outputTokens": 2}})
    late_request = ask("session/request_permission", **PERMISSION)
    run = opened(puppet(prompts([say("busy")]) | {"session/cancel": [[late_request, answer]]}))
    turn = run.background.submit(run.turn, "go")
    until("the agent works", run.said)
    run.agent.interrupt()

    assert isinstance(turn.exception(20), Interrupted)
    assert run.progress.usage == Usage(5, 2, 7)
    assert run.answers() == [{"outcome": {"outcome": "cancelled"}}]
    with pytest.raises(Interrupted):
        run.turn("again")
    assert run.prompts() == ["go"]


def test_a_bridge_that_stops_reading_holds_up_neither_a_stop_nor_the_end(puppet, monkeypatch):
    for module in (bridge_process, prompt):
        monkeypatch.setattr(module, "GRACE_SECONDS", 0.2)
    run = opened(puppet({"session/new": [[("result", {"sessionId": "s1"}), ("wait", "never")]]}))
    turn = run.background.submit(run.turn, "x" * 1_000_000)
    until("the prompt is sent", lambda: run.progress.turns_started)
    run.agent.interrupt()
    assert isinstance(turn.exception(20), Interrupted)
    run.agent.close()
    assert not alive(run.progress.executor_pid)


def test_a_crashed_bridge_goes_on_in_its_conversation(puppet, tmp_path):
    def spend(dollars):
        return ("update", {"sessionUpdate": "usage_update", "used": 9, "cost": {"amount": dollars, "currency": "USD"}})

    def end(tokens):
        return ("result", {"stopReason": "end_turn", "usage": {"inputTokens": tokens}})

    turns = prompts([say("old"), spend(0.5), end(100)], [WORKING, ("child", None), DIE], [spend(0.25), end(30)])
    load = {"session/load": [[say("old"), ("result", None)]]}
    run = opened(puppet(LOADS | turns | load, usage_accounting="cumulative"))
    run.turn("first")

    assert run.turn("second") == 1
    assert run.prompts() == ["first", "second", CARRY_ON]
    assert run.said() == ["old"]
    assert run.progress.usage == Usage(130, 0, 130, 0.75)
    assert not alive(int((tmp_path / "child").read_text()))


def test_a_prompt_that_may_be_lost_is_sent_again(puppet):
    run = opened(puppet(LOADS | prompts([DIE], [END])))
    run.turn("fix the bug")
    assert run.prompts()[1].startswith(CARRY_ON) and run.prompts()[1].endswith("fix the bug")


@pytest.mark.parametrize(
    "plan",
    [
        {},
        LOADS | {"session/load": [[("error", {"code": -32002, "message": "gone"})]]},
        LOADS | {"session/load": [[DIE]]},
    ],
    ids=["cannot load", "load fails", "load crashes"],
)
def test_without_its_conversation_an_agent_gets_the_full_prompt(puppet, plan):
    run = opened(puppet(plan | prompts([WORKING, DIE], [say("new"), END])))
    run.turn("continue")
    assert run.prompts() == ["continue", "THE FULL PROMPT\n\ncontinue"]
    assert run.said() == ["new"]
    assert "could not be restored" in run.messages("agent_warning")[0]


def test_the_fourth_crash_of_a_run_fails_it(puppet):
    crash = [("stderr", "out of memory"), DIE]
    run = opened(puppet(LOADS | prompts(crash, [END], crash)))
    run.turn("first")
    with pytest.raises(AgentError, match=r"status 3.*out of memory \(after 3 restarts\)"):
        run.turn("second")
    assert run.methods().count("initialize") == 4


@pytest.mark.parametrize(("supported", "outcome"), [(False, "injected"), (True, "promptRequired")])
def test_a_message_that_did_not_join_the_turn_stays_with_the_caller(puppet, supported, outcome):
    plan = greeting(_meta={"steering": {"supported": supported}}) | prompts([say("busy")]) | CANCELLED
    run = opened(puppet(plan | {"_session/steering": [[("result", {"outcome": outcome})]]}))
    run.background.submit(run.turn, "go")
    until("the agent works", run.said)
    assert not run.agent.steer("hello")
    assert run.messages("steering") == []


def test_every_message_that_we_send_fits_the_acp_schema(api_specs, puppet, tmp_path):
    modes = {"modes": {"currentModeId": "agent", "availableModes": [{"id": "workspace-write", "name": "Write"}]}}
    refusal = ("error", {"code": -32000, "message": "Authentication required"})
    path = f"{tmp_path}/workspace/file"
    requests = [
        WORKING,
        ask("session/request_permission", **PERMISSION),
        ask("session/request_permission", **PERMISSION | {"options": []}),
        ask("fs/write_text_file", path=path, content="text"),
        ask("fs/read_text_file", path=path),
        ask("fs/read_text_file", path="/"),
    ]
    plan = greeting(
        agentInfo={"name": "@agentclientprotocol/codex-acp"},
        authMethods=[{"id": "chat-gpt"}, {"id": "api-key"}],
        agentCapabilities={"loadSession": True, "sessionCapabilities": {"resume": {}, "close": {}}},
    ) | {
        "session/new": [[refusal], [("result", {"sessionId": "s1", **modes})]],
        "session/resume": [[("error", {"code": -32603, "message": "No"})]],
        "session/load": [[("result", modes)]],
    }
    run = puppet(plan | CANCELLED | prompts([*requests, DIE], [say("busy")]), kind="codex", provider_config={"a": 1})
    turn = run.background.submit(opened(run).turn, "go")
    until("the second bridge works", run.said)
    run.agent.interrupt()
    assert isinstance(turn.exception(20), Interrupted)
    run.agent.close()

    assert [method.removeprefix("session/") for method in run.methods()] == [
        *["initialize", "new", "authenticate", "new", "set_mode", "prompt"],
        *["initialize", "resume", "load", "set_mode", "prompt", "cancel", "close"],
    ]
    assert run.answers()[0] == {"outcome": {"outcome": "selected", "optionId": "allow_once"}}
    assert run.messages("approval_auto_approved")[0]["request"]["toolCall"]["title"] == "make test"
    schema = json.loads((api_specs / "acp-v1.schema.json").read_text())
    definitions = schema["$defs"]
    names = {(d["x-method"], name.endswith("Response")): name for name, d in definitions.items() if "x-method" in d}
    asked = (value["method"] for verb, value in requests if verb == "ask")
    for message in run.received():
        jsonschema.Draft202012Validator(schema).validate(message)
        # The whole-message schema lets any params pass as an extension's, so the method's own is checked too.
        name = names[message["method"], False] if "method" in message else names[next(asked), True]
        name, body = (
            ("Error", message["error"]) if "error" in message else (name, message.get("params", message.get("result")))
        )
        jsonschema.Draft202012Validator({"$defs": definitions, "$ref": f"#/$defs/{name}"}).validate(body)
        assert set(body) <= set(definitions[name]["properties"])


def test_an_unknown_agent_gets_its_mode_and_model_as_options_and_the_rest_is_named(puppet):
    models = [{"group": "g", "name": "Large", "options": [{"value": "big-1", "name": "Big"}]}]
    switch = [{"value": "on", "name": "On"}, {"value": "off", "name": "Off"}]
    options = [{"id": "llm", "category": "model", "options": models}, {"id": "think", "options": switch}]
    options.append({"id": "effort", "options": [{"value": "low", "name": "Low"}]})
    session = {"sessionId": "s1", "configOptions": options, "modes": {"availableModes": [{"id": "ask", "name": "Ask"}]}}
    config = {"model": "Big", "think": False, "mode": "ask", "effort": "huge", "colour": "red"}
    run = opened(puppet({"session/new": [[("result", session)]]}, provider_config=config))

    assert [(each["method"], each["params"]) for each in run.received()[2:]] == [
        ("session/set_config_option", {"sessionId": "s1", "configId": "llm", "value": "big-1"}),
        ("session/set_config_option", {"sessionId": "s1", "configId": "think", "value": "off"}),
        ("session/set_mode", {"sessionId": "s1", "modeId": "ask"}),
    ]
    (warning,) = run.messages("agent_warning")
    assert "offer 'huge'. It offers: low" in warning and "colour has no effect" in warning
    assert run.progress.model == "big-1"


def test_cursors_turn_gets_the_answers_that_it_waits_for(puppet):
    run = opened(puppet(prompts([ask("cursor/ask_question", questions=[]), ask("cursor/create_plan", plan="x"), END])))
    run.turn("go")
    assert [answer["outcome"]["outcome"] for answer in run.answers()] == ["skipped", "accepted"]


def test_a_turn_that_was_cut_short_gets_a_warning(puppet):
    run = opened(puppet(prompts(*([("result", {"stopReason": why})] for why in ("max_turn_requests", "max_tokens")))))
    run.turn("go"), run.turn("go on")
    assert ["loop" in warning for warning in run.messages("agent_warning")] == [True, False]
    assert run.methods().count("session/new") == 1


def test_gemini_goes_on_in_a_new_conversation_when_its_context_is_full(puppet):
    gemini = greeting(agentInfo={"name": "gemini-cli"}, agentCapabilities={"loadSession": True})
    run = opened(puppet(gemini | prompts([("result", {"stopReason": "max_tokens"})], [END])))
    run.turn("go on")
    assert run.methods().count("session/new") == 2 and "session/load" not in run.methods()
    assert run.prompts() == ["go on", "THE FULL PROMPT\n\ngo on"]


def notify(method, **params):
    return ("print", json.dumps({"jsonrpc": "2.0", "method": method, "params": params}) + "\n")


@pytest.mark.parametrize(
    ("name", "report", "limit"),
    [
        ("goose", say("Ran into this error: Rate limit exceeded: Not now.\n\nPlease retry if you like."), "rate_limit"),
        ("OpenCode", notify("_lorenz/opencode/failure", message="Not now", statusCode=401), "login"),
        (
            "Copilot",
            notify("github.com/copilot/sessionEvent", type="session.error", data={"message": "Not now"}),
            None,
        ),
    ],
)
def test_a_models_error_fails_a_turn_that_the_agent_ends_like_a_good_one(puppet, name, report, limit):
    run = opened(puppet(greeting(agentInfo={"name": name}) | prompts([report, END])))
    with pytest.raises(AgentError, match=r"^acp_turn_failed: .*Not now") as failure:
        run.turn("go")
    assert (failure.value.limit and failure.value.limit.kind) == limit
