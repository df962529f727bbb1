"""The published agents' words for an account that is refused."""

import time

import pytest

from lorenz.session.agents import AgentError
from tests.support.agents import published
from tests.support.agents.harness import Run, use_environment
from tests.support.scripted_model import ScriptedModel

pytestmark = pytest.mark.agents
CARD, TITLE = "BOARD-1", "Write the result"


def refusals(family, reset):
    """What the vendor's API answers, and the limit that this is."""
    yield {"status": 401}, "login", False
    if family == "claude":
        unified = {"status": "rejected", "reset": str(reset), "representative-claim": "seven_day"}
        headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in unified.items()}
        yield {"status": 429, "error": {"type": "rate_limit_error"}, "headers": headers}, "quota", True
    elif family == "codex":
        yield {"status": 429, "error": {"type": "usage_limit_reached", "resets_at": reset}}, "quota", True
    else:
        daily = {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": "RequestsPerDay"}]}
        yield {"status": 429, "error": {"code": 429, "details": [daily]}}, "quota", False
    yield {"status": 400, "error": {"message": "your issue says: 429, rate limit reached"}}, None, False


@pytest.mark.parametrize("family", ["claude", "codex", "gemini"])
def test_each_refusal_is_told_apart_with_its_reset_time(family, tmp_path, monkeypatch):
    reset, command, scripts = int(time.time()) + 3 * 86_400, published.command(family), {}
    with ScriptedModel(scripts) as model:
        env = published.environment(family, tmp_path / "home", model.url) | {"TZ": "Asia/Tokyo"}
        if env.pop("ANTHROPIC_API_KEY", None):
            env["CLAUDE_CODE_OAUTH_TOKEN"] = "dummy"  # Only a subscription has such limits.
        use_environment(monkeypatch, env)
        time.tzset()
        try:
            with Run(tmp_path, command, kind=family, mcp_url=f"{model.url}/mcp") as run:
                run.agent.open()
                for step, kind, has_reset in refusals(family, reset):
                    scripts[TITLE] = [step]
                    with pytest.raises(AgentError) as failure:
                        run.turn(TITLE)
                    limit = failure.value.limit
                    assert (limit and limit.kind) == kind, failure.value
                    assert not has_reset or 0 <= limit.resets_at - reset * 1000 <= 60_000, failure.value
        finally:
            monkeypatch.undo()
            time.tzset()
