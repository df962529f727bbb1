import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lorenz.model.bridges import bridge_family, executable_of
from lorenz.model.runs import Allowance, Usage
from lorenz.model.settings import AgentRecord, Budget, Prices
from lorenz.session.acp import claude, goose, launch
from lorenz.session.acp.boundary import breach
from lorenz.session.acp.limits import Stopwatch
from lorenz.session.acp.modes import choose_mode
from lorenz.session.acp.permissions import choose_option
from lorenz.session.acp.run_settings import RunSettings
from lorenz.session.acp.updates import Activity, Turn
from lorenz.session.acp.usage import Meter, Tokens
from lorenz.session.acp.wire import LineSplitter, decode
from lorenz.session.protocol.texts import unmeasured_caps

FREE = Prices(input=0, output=0)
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
        ("goose acp --provider gemini", "goose", "goose"),
        ("npx -y opencode-ai@1 acp", "opencode", "npx"),
        ("bash -c '~/bin/copilot --acp'", "copilot", "bash"),
        ("goose up && ./acp-agent", None, "goose"),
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
    assert choose_mode(record(**config), family, session(MODES[family]), RunSettings()) == (mode, None)


def test_a_mode_that_is_not_offered_is_named():
    as_root = session(MODES["claude"])
    mode, warning = choose_mode(
        record(permissions={"defaultMode": "bypassPermissions"}), "claude", as_root, RunSettings()
    )
    assert mode == "default" and "no mode 'bypassPermissions'" in warning


def test_a_mode_that_is_not_ours_to_choose_is_left():
    assert choose_mode(record(), "codex", session(MODES["codex"][::-1]), RunSettings()) == (None, None)
    assert choose_mode(record(), None, session(MODES["claude"]), RunSettings()) == (None, None)


def test_config_that_may_have_no_effect_gets_a_warning():
    unknown = record(model="m")
    assert launch.config_warning(record(), None) is None
    assert "names `codex-acp`" in launch.config_warning(unknown, "codex")
    assert "reads tools only" in launch.config_warning(record("gemini --acp", model="m", tools={}), "gemini")


def test_a_wrapper_gets_what_can_reach_through_it():
    env = launch.environment(record("./wrap", "codex", model="m"))
    assert json.loads(env["CODEX_CONFIG"]) == {"model": "m"}


@pytest.mark.parametrize(
    ("protection", "has_rules", "mode"),
    [
        ("landlock", False, "agent-full-access"),
        ("machine", False, "agent-full-access"),
        ("agent", False, "workspace-write"),
        ("landlock", True, "read-only"),
        ("agent", True, "workspace-write"),
    ],
)
def test_codex_uses_its_own_sandbox_only_where_nothing_else_is_one(protection, has_rules, mode):
    terms = RunSettings(protection=protection, has_rules=has_rules)
    assert choose_mode(record(), "codex", session(MODES["codex"]), terms)[0] == mode


@pytest.mark.parametrize(
    ("protection", "has_rules", "config", "ignored"),
    [
        ("agent", False, {"sandbox_workspace_write": {"network_access": True}}, None),
        ("landlock", False, {"sandbox_workspace_write": {"network_access": True}, "approval_policy": "never"}, None),
        ("machine", True, {"sandbox_mode": "danger-full-access"}, None),
        ("machine", False, {"sandbox_workspace_write.network_access": False}, "network_access"),
        ("landlock", False, {"sandbox_workspace_write": {"writable_roots": ["/data"]}}, "writable_roots"),
        ("off", True, {"sandbox_workspace_write": {"network_access": True}}, "network_access"),
        ("agent", False, {"sandbox_workspace_write": {"network": True}}, "network"),
        ("agent", False, {"approval_policy": "never"}, "approval_policy"),
        ("landlock", True, {"approval_policy": "never"}, "approval_policy"),
        ("agent", False, {"approvals_reviewer": "auto_review"}, "approvals_reviewer"),
        ("landlock", False, {"default_permissions": "mine"}, "default_permissions"),
        ("landlock", True, {"sandbox_mode": "read-only"}, "sandbox_mode"),
    ],
)
def test_a_setting_that_codex_ignores_is_named_and_no_other(protection, has_rules, config, ignored):
    terms = RunSettings(protection=protection, has_rules=has_rules)
    _, warning = choose_mode(record(**config), "codex", session(MODES["codex"]), terms)
    assert f".{ignored} has no effect" in warning if ignored else warning is None


def test_a_session_that_rules_would_not_see_or_with_a_model_nobody_chose_is_refused():
    ruled, offering = (
        RunSettings(has_rules=True),
        {"configOptions": [{"category": "model", "options": [{"value": "a/b"}]}]},
    )

    def refusal(family, command="bridge", terms=ruled, plugin=None):
        return launch.refusal(record(command), family, offering, terms, plugin)

    assert "--yolo" in refusal("copilot", "copilot --acp --yolo") and "plug-in" in refusal("opencode")
    assert "offer the model c/d" in refusal("opencode", plugin={"model": "c/d"})
    assert "no model has been chosen" in refusal("opencode", plugin={})
    assert not refusal("opencode", plugin={"model": "a/b"}) and not refusal("copilot", "copilot --yolo", RunSettings())


def test_gooses_requests_get_the_kinds_that_rules_and_the_boundary_go_by(tmp_path):
    assert goose.described({"kind": "other", "title": "shell · ls"})["kind"] == "execute"
    write = goose.described({"kind": "other", "title": "write · ../x", "rawInput": {"path": "../x"}})
    assert "outside the workspace" in breach(write, "goose", str(tmp_path))


def test_gooses_tally_adds_its_sub_agents_and_not_its_earlier_runs():
    meter = Meter("goose").tallied(Tokens(1000, 100, 1100), 5.0).called(Tokens(140, 10, 150), 0.25)
    meter = meter.tallied(Tokens(1420, 130, 1550), 5.75).updated("s", {"cost": {"amount": 5.75}})
    assert meter.turn_ended({"usage": {"inputTokens": 140, "outputTokens": 10}}).priced(None) == Usage(
        420, 30, 450, 0.75
    )


def test_claudes_settings_hold_no_secret_and_its_budget_is_what_is_left_of_its_share():
    config = {"model": "m", "env": {"MY_KEY": "k", "PLAIN": "p"}}
    terms = RunSettings(protection="agent", allowance=lambda: Allowance(usd=9, share_usd=5))
    options = claude.session_meta(config, "token", terms, 2, lambda name, _: "KEY" in name)["claudeCode"]["options"]
    assert options["env"] == {"LORENZ_MCP_TOKEN": "token", "MY_KEY": "k"} and options["maxBudgetUsd"] == 3
    assert options["settings"]["env"] == {"PLAIN": "p"} and options["settings"]["sandbox"]["enabled"]


@pytest.mark.parametrize(
    ("text", "template", "last"),
    [
        ("Mail ann@example.com", "", "Mail ann@example.com"),
        ("Follow @RULES.md and fix it", "Follow @RULES.md {{ x }}", "Follow @RULES.md and fix it"),
        ('See @~/notes.txt and @"a b"', "", claude.END_OF_PROMPT),
        ("Follow @RULES.md and @.env", "Follow @RULES.md {{ x }}", f"{claude.END_OF_PROMPT} @RULES.md"),
        ("/fix @.env", "/fix {{ x }}", "/fix \\@.env"),
    ],
)
def test_only_the_workflows_own_mentions_reach_the_block_that_claude_expands(text, template, last):
    blocks = claude.prompt_blocks(text, template)
    assert blocks[-1] == last and (len(blocks) == 1 or blocks[0] == text)


def test_a_request_that_leaves_the_agents_sandbox_or_workspace_is_told_apart(tmp_path):
    (tmp_path / "out").symlink_to(tmp_path.parent)

    def edit(path):
        return breach({"kind": "edit", "locations": [{"path": path}]}, "codex", str(tmp_path))

    assert edit(f"{tmp_path}/a") is edit("b") is None
    assert all("outside the workspace" in edit(path) for path in ("../a", f"{tmp_path}/out/a", f"{tmp_path}-2/a"))
    shell = {"kind": "execute", "rawInput": {"command": "ls"}}
    assert breach(shell, "codex", str(tmp_path)) and not breach(shell, "claude", str(tmp_path))
    assert breach({"kind": "execute", "rawInput": {"dangerouslyDisableSandbox": True}}, "claude", str(tmp_path))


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
    assert Meter().updated("s", {"used": 999}).turn_ended({"usage": usage}).priced(None) == Usage(20, 1, 21)


@pytest.mark.parametrize(("cumulative", "total"), [(False, 40), (True, 30)])
def test_accounting_says_what_a_response_counts(cumulative, total):
    meter = Meter(cumulative=cumulative)
    for reported in (10, 30):
        meter = meter.turn_ended({"usage": {"inputTokens": reported}})
    assert meter.priced(None) == Usage(total, 0, total)


@pytest.mark.parametrize(("saved", "cost"), [(0, 3), (5, 3), (7, 3), (7.5, 3.5)])
def test_cost_adds_up_whatever_a_killed_agent_had_saved(saved, cost):
    meter = Meter().cost_starts_at(5).updated("s", {"cost": {"amount": 7}})  # An earlier run spent 5.
    meter = meter.bridge_started(None, cumulative=False).cost_starts_at(saved)
    assert meter.updated("s", {"cost": {"amount": saved + 1}}).cost == cost


def test_calls_count_at_once_and_the_turns_report_takes_their_place():
    meter, prices = Meter("codex"), Prices(input=1e6, output=1e6, cache_read=0)
    for used in (100, 110):
        meter = meter.updated("main", {"used": used})
    assert meter.priced(prices) == Usage(210, 0, 210, 110)  # The second call's first 100 were likely cached.
    report = {"usage": {"inputTokens": 90, "cachedReadTokens": 100, "outputTokens": 20}}
    assert meter.turn_ended(report).priced(None) == Usage(190, 20, 210)
    assert meter.updated("child", {"used": 50}).turn_ended(report).priced(None) == Usage(240, 20, 260)
    assert meter.turn_ended(None).priced(None).total_tokens == 210  # Killed, or cancelled with no report.


def test_geminis_thinking_counts_as_output_and_codexs_is_in_it_already():
    report = {"usage": {"inputTokens": 10, "outputTokens": 5, "thoughtTokens": 5000, "totalTokens": 15}}
    assert Meter("gemini").turn_ended(report).priced(None) == Usage(10, 5005, 5015)
    assert Meter("codex").turn_ended(report).priced(None) == Usage(10, 5, 15)


def test_a_call_of_claudes_counts_once_however_many_messages_tell_of_it():
    start, meter = {"input_tokens": 100, "cache_read_input_tokens": 40, "output_tokens": 1}, Meter("claude")
    for call, usage, is_main in (("a", start, True), ("b", start, False), ("a", start, True)):
        meter = meter.claude_called(call, usage, FREE, is_main=is_main)
    assert meter.claude_called(None, {"output_tokens": 10}, FREE, is_main=True).priced(None) == Usage(280, 11, 291)


@pytest.mark.parametrize(("saved", "cost"), [(0, 2 + 1), (3, 3 + 1)])
def test_a_killed_turn_of_claudes_costs_its_estimate_unless_its_own_figure_turns_up(saved, cost):
    meter = Meter("claude").cost_starts_at(0)
    meter = meter.claude_called("a", {"input_tokens": 2}, Prices(input=1e6, output=0), is_main=True)
    assert meter.priced(None).cost_usd == 2
    assert meter.updated("s", {"cost": {"amount": 2.5}}).priced(None).cost_usd == 2.5
    meter = meter.bridge_started("claude", cumulative=False).cost_starts_at(saved)
    assert meter.updated("s", {"cost": {"amount": saved + 1}}).priced(None).cost_usd == cost


@pytest.mark.parametrize(
    ("budget", "usage", "said"),
    [
        (Budget(issue_usd=1), Usage(1, 1, 2), "budget.issue_usd cannot stop custom, since it has reported no cost"),
        (Budget(daily_tokens=1), Usage(), "budget.daily_tokens cannot stop custom, since it has reported no usage"),
        (Budget(daily_tokens=1), Usage(1, 1, 2), None),
        (Budget(), Usage(), None),
    ],
)
def test_a_cap_that_an_agents_reports_do_not_count_towards_is_named(budget, usage, said):
    warning = unmeasured_caps(budget, record(), usage)
    assert warning.startswith(said) if said else warning is None


def test_heartbeats_blanks_and_repeats_are_no_progress():
    turn, dot = Turn(lambda: None), {"sessionUpdate": "agent_message_chunk", "content": {"text": "."}}
    turn.observe(dot)
    turn.progressed_at = 0
    heartbeat = {"sessionUpdate": "tool_call_update", "toolCallId": "a", "status": "in_progress"}
    for update in (dot, dot | {"content": {"text": " "}}, heartbeat, {"sessionUpdate": "session_info_update"}):
        turn.observe(update)
    assert turn.progressed_at == 0
    turn.observe(heartbeat | {"_meta": {"terminal_output_delta": {"data": "ok"}}})
    assert turn.progressed_at > 0


COUNTS = shaped(inputTokens=st.integers(0, 99), totalTokens=st.integers(0, 99))
UPDATES = shaped(
    sessionUpdate=st.sampled_from(["agent_message_chunk", "tool_call", "tool_call_update", "plan"]),
    content=shaped(text=st.text(max_size=3)),
    entries=st.lists(shaped(status=st.just("in_progress"), content=st.just("step")), max_size=2),
    options=st.lists(shaped(optionId=st.just("allow"), kind=st.just("allow_once")), max_size=2),
    cost=shaped(amount=st.floats(0, 9)),
    usage=COUNTS,
    used=st.integers(0, 99),
    **dict.fromkeys(["toolCallId", "title", "status", "messageId"], st.just("x")),
)


@given(st.lists(UPDATES | ANY, max_size=5), st.booleans(), st.sampled_from([None, "claude", "codex", "gemini"]))
def test_wrong_types_raise_nothing_and_no_total_falls(updates, cumulative, family):
    meter, turn, activity = Meter(family, cumulative), Turn(lambda: None), Activity()
    for update in updates:
        turn.observe(update)
        activity.observe(update)
        choose_option(update)
        before, meter = meter, meter.updated("s", update).turn_ended(update)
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
