"""What Claude Code must be told beyond the protocol. Pure."""

import re
from collections.abc import Callable
from typing import Any

from lorenz.model.bridges import BRIDGES
from lorenz.model.json_values import Json, dig, text_at
from lorenz.model.settings import Prices
from lorenz.session.acp import background
from lorenz.session.acp.run_settings import RunSettings

TOKEN_VARIABLE = "LORENZ_MCP_TOKEN"
# The bridge puts the MCP entry in its agent's argv, for every user to see, but the agent expands variables.
AUTHORIZATION = f"Bearer ${{{TOKEN_VARIABLE}}}"
OUT_OF_BUDGET = "Reached maximum budget"
# An `ask` beats an `allow` in any of Claude's settings, also in those that the agent writes itself.
ALWAYS_ASKED = ("Bash", "Edit", "Write", "NotebookEdit", "WebFetch")
ALARMS = ("ScheduleWakeup", "CronCreate")  # These tools would fire after the run has ended.
LOW_INPUT_PRICES = {"opus": 4, "sonnet": 2}  # Dollars for a million tokens.
END_OF_PROMPT = "(End of the message.)"
_MENTION = re.compile(r'(?<![A-Za-z0-9])@(?:"[^"]+"|\S+)')


def session_meta(
    config: Json, token: str, run: RunSettings, spent_usd: float, is_secret: Callable[[str, str], bool]
) -> Json:
    """The `_meta` of a request that opens a session. `is_secret` is given a variable's name and value."""
    settings, env = dict(config), {TOKEN_VARIABLE: token}
    if isinstance(given := config.get("env"), dict):  # The settings end up in argv too.
        env |= {name: str(value) for name, value in given.items() if is_secret(name, str(value))}
        settings["env"] = {name: value for name, value in given.items() if name not in env}
    if run.protection == "landlock":
        settings["sandbox"] = {"enabled": False}
    elif run.protection == "agent":
        settings.setdefault("sandbox", {"enabled": True, "failIfUnavailable": False, "autoAllowBashIfSandboxed": False})
    if run.has_rules:
        permissions = config["permissions"] if isinstance(config.get("permissions"), dict) else {}
        asked = permissions["ask"] if isinstance(permissions.get("ask"), list) else []
        settings["permissions"] = permissions | {"ask": [*asked, *ALWAYS_ASKED]}
    options: Json = {"settings": settings, "env": env, "promptSuggestions": False, "includeHookEvents": True}
    options["disallowedTools"] = list(ALARMS)
    if (share := run.allowance().share_usd) is not None:  # It counts from this process's start.
        options["maxBudgetUsd"] = max(round(share - spent_usd, 6), 1e-6)
    # They have each model call's tokens, and the answer to `cost_question`.
    raw = [{"type": kind} for kind in ("stream_event", "assistant", "result")]
    raw += [{"type": "system", "subtype": kind} for kind in ("hook_response", *background.RAW_MESSAGES)]
    return {"claudeCode": {"options": options, "emitRawSDKMessages": raw}}


def prompt_blocks(text: str, template: str) -> list[str]:
    """Claude attaches the file of each `@path` in a prompt's last block. Only the workflow's own may get there."""
    own = _MENTION.findall(template)
    mentions = _MENTION.findall(text)
    if all(mention in own for mention in mentions):
        return [text]
    if template.startswith("/") and text.startswith("/"):  # A slash command must be the last block.
        return [_MENTION.sub(lambda found: found[0] if found[0] in own else f"\\{found[0]}", text)]
    return [text, " ".join([END_OF_PROMPT, *(mention for mention in own if mention in mentions)])]


def cost_question(greeting: Any) -> str | None:
    """A prompt that makes a restored agent state its conversation's cost so far, with no model call.

    Claude's cost goes on from what its last clean exit saved, or from zero, and nothing else tells which.
    """
    return "/cost" if text_at(greeting, "agentInfo", "name") == BRIDGES["claude"].package else None


def model_call(raw: Any) -> tuple[str | None, str | None, Any]:
    """The id, model and usage so far of the call that a raw message is about. No id: the main agent's latest."""
    message = dig(raw, "event", "message") or dig(raw, "message") or dig(raw, "event")
    return text_at(message, "id") or None, text_at(message, "model") or None, dig(message, "usage")


def low_prices(model: str | None) -> Prices:
    """For the calls of a turn whose cost Claude has not said yet. They err low, so that no cap is reached early."""
    base = next((dollars for name, dollars in LOW_INPUT_PRICES.items() if name in (model or "")), 1)
    return Prices(input=base, output=5 * base, cache_read=base / 20, cache_write=1.25 * base)
