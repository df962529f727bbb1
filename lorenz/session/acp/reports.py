"""What opencode, goose and Copilot CLI say outside the protocol, of their model calls and their failures. Pure.

Within it, opencode and goose report only a turn's last call, and goose and Copilot end a failed turn like a good one.
"""

import re
from typing import Any, NamedTuple

from lorenz.model.bridges import Family
from lorenz.model.json_values import Json, dig, text_at
from lorenz.session.acp.usage import Tokens, count, figure

# What each must be offered in `initialize`. For opencode, opencode_plugin.mjs reports.
CAPABILITIES: dict[Family | None, Json] = {
    "goose": {"_meta": {"goose": {"customNotifications": True}}},
    "copilot": {"_meta": {"github.com/copilot": {"events": ["assistant.usage", "session.error"]}}},
}
_GOOSE_FAILURE = re.compile(r"Ran into this error: (.*)\n\nPlease retry |(.*)\n\nPlease resend your message", re.DOTALL)
_GOOSE_STATUSES = {"Rate limit exceeded": 429}


class ModelCall(NamedTuple):
    tokens: Tokens
    usd: float | None = None
    model: str = ""  # Unless it is a sub-agent's.


class Tally(NamedTuple):
    """All that a conversation has spent, with its sub-agents."""

    tokens: Tokens
    usd: float | None


class Failure(NamedTuple):
    message: str
    status: Any  # Of the model's HTTP answer, if it is known.


Report = ModelCall | Tally | Failure


def read(family: Family | None, method: str, params: Any) -> Report | None:
    if family == "opencode" and method == "_lorenz/opencode/call":
        return _from_opencode(params)
    if family == "opencode" and method == "_lorenz/opencode/failure":
        return _failure(params)
    if family == "goose" and method in ("session/update", "_goose/unstable/session/update"):
        return _from_goose(dig(params, "update"))
    if family == "copilot" and method == "github.com/copilot/sessionEvent":
        return _from_copilot(params)
    return None


def _from_opencode(step: Any) -> ModelCall:
    """Its input leaves out the cache's tokens, and its output the thinking. A model with no known price costs 0."""
    tokens = dig(step, "tokens")
    cached = count(dig(tokens, "cache"), "read"), count(dig(tokens, "cache"), "write")
    read, written = count(tokens, "input") + sum(cached), count(tokens, "output") + count(tokens, "reasoning")
    return ModelCall(Tokens(read, written, read + written, *cached), figure(dig(step, "cost")))


def _from_goose(update: Any) -> Report | None:
    kind = dig(update, "sessionUpdate")
    if kind == "message_usage":
        return ModelCall(_tokens(update.get("usage")), figure(dig(update, "usage", "cost")))
    if kind == "usage_update" and "accumulatedInputTokens" in update:
        read, written = count(update, "accumulatedInputTokens"), count(update, "accumulatedOutputTokens")
        return Tally(Tokens(read, written, read + written), figure(update.get("accumulatedCost")))
    if kind == "agent_message_chunk" and (found := _GOOSE_FAILURE.match(text_at(update, "content", "text"))):
        message = found[1] or found[2] or found[0]
        return Failure(message, _GOOSE_STATUSES.get(message.partition(":")[0]))
    return None


def _from_copilot(event: Any) -> Report | None:
    kind, data, is_main = dig(event, "type"), dig(event, "data"), not dig(event, "agentId")
    if kind == "assistant.usage":  # Its `cost` is not in dollars.
        return ModelCall(_tokens(data), model=text_at(data, "model") if is_main else "")
    if kind == "session.error" and is_main:
        return _failure(data)
    return None


def _failure(error: Any) -> Failure:
    return Failure(text_at(error, "message") or "the model's request failed", dig(error, "statusCode"))


def _tokens(usage: Any) -> Tokens:
    """The input includes the cache's."""
    read, written = count(usage, "inputTokens"), count(usage, "outputTokens")
    return Tokens(read, written, read + written, count(usage, "cacheReadTokens"), count(usage, "cacheWriteTokens"))
