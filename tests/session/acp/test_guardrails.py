"""The pure parts: prices, the approval policy and account limits."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lorenz.model.runs import AccountLimit
from lorenz.model.settings import AgentRecord, Approvals, Prices
from lorenz.session.acp import policy, refusals
from lorenz.session.acp.modes import choose_mode
from lorenz.session.acp.permissions import choose_refusal
from lorenz.session.acp.run_settings import RunSettings
from lorenz.session.acp.usage import Meter

RULES = Approvals(ask=("git push", "kind:fetch", "title:mcp__*__deploy"), deny=("rm -rf *", "git push*--force*"))
BERLIN = ZoneInfo("Europe/Berlin")


def at(text):
    return int(datetime.fromisoformat(text).timestamp() * 1000)


NOW = at("2026-12-25T20:00Z")


def test_cost_is_the_agents_figure_or_else_from_prices_and_never_both():
    prices = Prices(input=2, output=10, cache_read=0.5)
    usage = {"inputTokens": 1e6, "cachedReadTokens": 2e6, "cachedWriteTokens": 1e6, "outputTokens": 1e5}
    meter = Meter().turn_ended({"usage": usage})
    assert meter.priced(None).cost_usd is None and Meter().priced(prices).cost_usd is None
    assert meter.priced(prices).cost_usd == 2 + 1 + 2 + 1
    assert meter.updated("s", {"cost": {"amount": 0.25}}).priced(prices).cost_usd == 0.25
    inclusive = Meter("gemini").turn_ended({"usage": usage | {"inputTokens": 4e6}})
    assert inclusive.priced(prices) == meter.priced(prices)


def verdict(command=None, **call):
    return policy.judge(RULES, policy.read_request({"rawInput": {"command": command}, **call})).action


@pytest.mark.parametrize(
    "command",
    [
        "rm -rf",
        "make && RM  -rf build",
        "git push; ls |\n/bin/rm -rf x",
        "A=1 >log sudo -u root \\rm '-rf' \"x\"",
        "(cd a && rm \\\n -rf b) &",
        'echo "gone: $(rm -rf x)"',
        "echo `rm -rf x`",
        "bash -lc 'sh -c \"rm -rf x\"'",
        ["bash", "-lc", "cd a; rm -rf b"],
        "for f in *; do rm -rf $f; done",
        "find . -name x -exec rm -rf {} +",
        "# it's fine\nrm -rf x\n# isn't it",
        "git -C app -c a=b push origin --force-with-lease",
        "x" * 200_001,
    ],
    ids=lambda command: str(command)[:40],
)
def test_a_denied_command_is_found_wherever_it_stands(command):
    assert verdict(command) == "deny"


def test_what_only_resembles_a_rule_is_granted_and_the_rest_of_a_request_counts_too():
    harmless = ("rm -r x", "git pushy", "git commit -m 'no rm -rf; git push'", "echo git push", "grep fetch", "")
    assert {verdict(command) for command in harmless} == {"grant"}
    assert verdict("make test && git push -u origin") == verdict(kind="fetch") == "ask"
    assert verdict(title="mcp__ops__deploy") == verdict(kind="execute", title="ls; git push") == "ask"
    assert verdict("mcp__ops__deploy", title="fetch") == "grant"


@given(st.text(alphabet="ab '\"\\`$();|&<>=*\n/"), st.text(alphabet="ab *:", min_size=1))
def test_no_text_hides_a_command_on_a_line_of_its_own(noise, pattern):
    request = policy.Request("execute", "", f"{noise} \nrm -rf x\n{noise}")
    assert policy.judge(Approvals(deny=(pattern, "rm")), request).action == "deny"


def test_a_refusal_is_for_once_and_keeps_the_turn_if_it_can():
    options = [{"optionId": name, "kind": "reject_once"} for name in ("cancel", "decline")]
    always = {"optionId": "never", "kind": "reject_always"}
    assert choose_refusal({"options": [always, *options]})["optionId"] == "decline"
    assert choose_refusal({"options": [always]}) is None


@pytest.mark.parametrize(
    ("family", "config", "mode", "warning"),
    [
        ("claude", {"permissions": {"defaultMode": "dontAsk"}}, "default", None),
        ("claude", {"permissions": {"defaultMode": "bypassPermissions"}}, "default", "'bypassPermissions', but"),
        ("codex", {"sandbox_mode": "danger-full-access"}, "read-only", "sandbox_mode is 'danger-full-access'"),
        (None, None, None, "knows no mode"),
    ],
)
def test_with_rules_an_agent_starts_in_a_mode_that_asks(family, config, mode, warning):
    session = {"modes": {"availableModes": [{"id": name} for name in ("default", "read-only", "bypassPermissions")]}}
    record = AgentRecord(kind="a", bridge_command="a", provider_config=config)
    chosen, said = choose_mode(record, family, session, RunSettings(has_rules=True))
    assert chosen == mode and (warning in said if warning else said is None)


@pytest.mark.parametrize(
    ("text", "reset"),
    [
        ("You've hit your 5-hour limit · resets 10:22pm (UTC)", "2026-12-25T22:23Z"),
        ("You've hit your 5-hour limit · resets 12am (Europe/Berlin)", "2026-12-25T23:01Z"),
        ("You've hit your 5-hour limit · resets 7:58pm (UTC)", "2026-12-25T19:59Z"),
        ("You've hit your weekly limit · resets Jan 1 at 9am (Asia/Tokyo)", "2027-01-01T00:01Z"),
        ("You've hit your weekly limit · resets Dec 28, 3:30pm (UTC)", "2026-12-28T15:31Z"),
        ("purchase more credits or try again at 10:22 PM.", "2026-12-25T21:23Z"),
        ("or try again at Jan 2nd, 2027 12:05 PM.", "2027-01-02T11:06Z"),
        ("Please try again in 1.5s. Visit", "2026-12-25T20:00:01.500Z"),
        ("Your quota will reset after 2h3m4s.", "2026-12-25T22:03:04Z"),
        ("resets Feb 31, 3pm (UTC)", None),
        ("resets 3pm (Nowhere/Land)", None),
        ("Try again later.", None),
    ],
)
def test_a_reset_time_is_read_in_its_own_zone(text, reset):
    assert refusals.reset_time(text, NOW, BERLIN) == (reset and at(reset))


def test_only_a_bridges_own_verdict_is_a_limit():
    def in_error(code, text, **data):
        return refusals.limit_in_error(code, text, data, NOW, None)

    assert in_error(429, "You have exhausted your daily quota on this model.") == AccountLimit("quota")
    assert in_error(-32603, "try again at 10:22 PM", codexErrorInfo="usageLimitExceeded") == AccountLimit("quota")
    talk = "the test for 429 Too Many Requests says: rate limit reached, You've hit your limit, not logged in"
    assert in_error(-32603, talk, errorKind="server_error") is in_error([], talk) is None
    assert refusals.limit_in_notice(talk, NOW, None) is None
    assert refusals.limit_in_notice(f"unexpected status 400 Bad Request: {talk}", NOW, None) is None
    assert refusals.stated_reset({"status": "rejected", "resetsAt": 1_800_000_000}) == 1_800_000_000_000
    assert refusals.stated_reset({"status": "allowed_warning", "resetsAt": 1_800_000_000}) is None
