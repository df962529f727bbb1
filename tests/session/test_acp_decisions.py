import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lorenz.model.bridges import bridge_family, executable_of
from lorenz.model.runs import Usage
from lorenz.model.settings import AgentRecord
from lorenz.session.acp import launch
from lorenz.session.acp.limits import Stopwatch
from lorenz.session.acp.permissions import choose_option
from lorenz.session.acp.updates import Activity, Turn
from lorenz.session.acp.usage import Meter
from lorenz.session.acp.wire import LineSplitter, decode

MODES = {
    "claude": ["auto", "default", "acceptEdits", "plan"],
    "codex": ["agent", "read-only", "workspace-write", "agent-full-access"],
    "gemini": ["default", "autoEdit", "yolo", "plan"],
}
ANY = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "USD", "allow", "completed"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["text", "amount", "id"]), inner),
    max_leaves=4,
)


def shaped(**fields):
    """Mostly the right shape, with a wrong type anywhere."""
    return st.fixed_dictionaries({key: value | ANY for key, value in fields.items()})


def record(command="bridge", kind="custom", **config):
    return AgentRecord(kind=kind, bridge_command=command, provider_config=config or None)


def session(modes):
    return {"modes": {"currentModeId": modes[0], "availableModes": [{"id": mode} for mode in modes]}}


@pytest.mark.parametrize(
    ("command", "family", "executable"),
    [
        ("codex-acp", "codex", "codex-acp"),
        ("A='x y' exec env -u B C=2 '/my tools/claude-agent-acp' --x", "claude", "/my tools/claude-agent-acp"),
        ("npx -y @agentclientprotocol/codex-acp@2.13.0", "codex", "npx"),
        ("node /lib/@agentclientprotocol/claude-agent-acp/dist/index.js", "claude", "node"),
        ("bash -c 'nvm use 22; codex-acp'", "codex", "bash"),
        ('bash -lc "FOO=1 claude-agent-acp"', "claude", "bash"),
        ("""sh -c 'exec "claude-agent-acp"'""", "claude", "sh"),
        ('ssh h "HOME=/x codex-acp"', "codex", "ssh"),
        ("npx @google/gemini-cli --acp", "gemini", "npx"),
        ("goose acp --provider gemini", None, "goose"),
        ("LOG=/var/codex-acp my-codex-acp", None, "my-codex-acp"),
        ("it's", None, "it's"),
        ("A=1", None, None),
    ],
)
def test_a_command_names_its_bridge(command, family, executable):
    assert (bridge_family(command), executable_of(command)) == (family, executable)


@pytest.mark.parametrize(
    ("family", "config", "mode"),
    [
        ("claude", {}, "default"),
        ("claude", {"permissions": {"defaultMode": "dontAsk"}}, "default"),
        ("claude", {"permissions": {"defaultMode": "plan"}}, "plan"),
        ("codex", {}, "workspace-write"),
        ("codex", {"sandbox_mode": "danger-full-access"}, "agent-full-access"),
        ("codex", {"sandbox_mode": "read-only"}, "read-only"),
        ("gemini", {"general": {"defaultApprovalMode": "auto_edit"}}, "autoEdit"),
    ],
)
def test_the_mode_follows_provider_config(family, config, mode):
    assert launch.choose_mode(record(**config), family, session(MODES[family])) == (mode, None)


def test_a_mode_that_is_not_offered_is_named():
    as_root = session(MODES["claude"])
    mode, warning = launch.choose_mode(record(permissions={"defaultMode": "bypassPermissions"}), "claude", as_root)
    assert mode == "default" and "no mode 'bypassPermissions'" in warning


def test_a_mode_that_is_not_ours_to_choose_is_left():
    assert launch.choose_mode(record(), "codex", session(MODES["codex"][::-1])) == (None, None)
    assert launch.choose_mode(record(), None, session(MODES["claude"])) == (None, None)


def test_config_that_may_have_no_effect_gets_a_warning():
    unknown = record(model="m")
    assert launch.session_meta(unknown, None, restoring=False) == {}
    assert launch.session_meta(unknown, "claude", restoring=False) == {
        "claudeCode": {"options": {"settings": {"model": "m"}}}
    }
    assert "does not know this bridge" in launch.config_warning(unknown, None)
    assert launch.config_warning(record(), None) is None
    assert "names `codex-acp`" in launch.config_warning(unknown, "codex")
    assert "reads tools only" in launch.config_warning(record("gemini --acp", model="m", tools={}), "gemini")


def test_a_wrapper_gets_what_can_reach_through_it():
    assert json.loads(launch.environment(record("./wrap", "codex", model="m"), "t")["CODEX_CONFIG"]) == {"model": "m"}
    for wrapped in ("docker run -i image claude-agent-acp", "env -i claude-agent-acp"):
        assert launch.authorization(record(wrapped), "t") == "Bearer t"


@pytest.mark.parametrize(
    ("options", "chosen"),
    [
        ({"always": "allow_always", "no": "reject_once", "once": "allow_once"}, "once"),
        ({"allow": "", "always": "allow_always"}, "always"),
        ({"Allow-Always": None, "Allow": None}, "Allow"),
        ({"dont_allow": "reject_once", "disallow": None}, None),
    ],
)
def test_the_narrowest_grant_is_chosen(options, chosen):
    option = choose_option({"options": [{"optionId": name, "kind": kind} for name, kind in options.items()]})
    assert (option and option["optionId"]) == chosen


def test_the_cache_counts_as_input_and_the_size_of_the_context_does_not():
    usage = {"inputTokens": 10, "cachedReadTokens": 5, "cachedWriteTokens": 5, "outputTokens": 1}
    assert Meter().updated({"used": 999}).turn_ended({"usage": usage}).usage == Usage(20, 1, 21)


@pytest.mark.parametrize(("cumulative", "total"), [(False, 40), (True, 30)])
def test_accounting_says_what_a_response_counts(cumulative, total):
    meter = Meter(cumulative)
    for reported in (10, 30):
        meter = meter.turn_started().turn_ended({"usage": {"inputTokens": reported}})
    assert meter.usage == Usage(total, 0, total)


@pytest.mark.parametrize(("saved", "cost"), [(0, 3), (5, 3), (7, 3), (7.5, 3.5)])
def test_cost_adds_up_whatever_a_killed_agent_had_saved(saved, cost):
    meter = Meter().cost_starts_at(5).updated({"cost": {"amount": 7}})  # An earlier run spent 5.
    meter = meter.bridge_started(cumulative=False, input_includes_cache=False).cost_starts_at(saved)
    assert meter.updated({"cost": {"amount": saved + 1}}).usage.cost_usd == cost


COUNTS = shaped(inputTokens=st.integers(0, 99), totalTokens=st.integers(0, 99))
UPDATES = shaped(
    sessionUpdate=st.sampled_from(["agent_message_chunk", "tool_call", "tool_call_update", "plan"]),
    content=shaped(text=st.text(max_size=3)),
    entries=st.lists(shaped(status=st.just("in_progress"), content=st.just("step")), max_size=2),
    options=st.lists(shaped(optionId=st.just("allow"), kind=st.just("allow_once")), max_size=2),
    cost=shaped(amount=st.floats(0, 9)),
    usage=COUNTS,
    **dict.fromkeys(["toolCallId", "title", "status", "messageId"], st.just("x")),
)


@given(st.lists(UPDATES | ANY, max_size=5), st.booleans())
def test_wrong_types_raise_nothing_and_no_total_falls(updates, cumulative):
    meter, turn, activity = Meter(cumulative), Turn(lambda: None), Activity()
    for update in updates:
        turn.observe(update)
        activity.observe(update)
        choose_option(update)
        before, meter = meter, meter.turn_started().updated(update).turn_ended(update)
        assert all(
            type(new) is int and old <= new < 2**63 for old, new in zip(before.tokens, meter.tokens, strict=True)
        )
        assert (meter.cost or 0) >= (before.cost or 0)
        assert isinstance(activity.text, str)


def split(data, size, limit):
    splitter = LineSplitter(limit)
    chunks = [data[start : start + size] for start in range(0, len(data), size)]
    return [line for chunk in [*chunks, b""] for line in splitter.feed(chunk)]


@given(st.lists(st.sampled_from([b"", b"a", b"{}", b"long" * 9])), st.integers(1, 50))
def test_lines_do_not_depend_on_how_they_were_read(lines, size):
    assert [line.data for line in split(b"\n".join(lines), size, 1000)] == [line for line in lines if line]


@given(st.text('a"\\é😀\n', min_size=1, max_size=9), st.integers(1, 900), st.booleans())
def test_a_line_that_is_cut_inside_a_string_still_parses(piece, size, escaped):
    data = json.dumps({"id": 1, "text": f"{piece}a" * 800, "end": 2}, ensure_ascii=escaped).encode()
    (line,) = split(data + b"\n", size, 640)
    message = decode(line.data)
    assert line.cut and len(line.data) < 100
    assert (message["id"], message["end"]) == (1, 2) and "[truncated]" in message["text"]


def test_time_spent_frozen_is_neither_silence_nor_work():
    stopwatch = Stopwatch(0)
    for now in (0.25, 3600, 3600.25):
        stopwatch.advance(now)
    assert (stopwatch.elapsed, stopwatch.silence(heard_at=0)) == (0.5, 0.25)
