"""A run's tokens and cost, from what its bridges report. Pure; the total of tokens never falls.

During a turn each model call is counted as it shows. The turn's own report then takes the place of that count.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from lorenz.model.bridges import Family
from lorenz.model.json_values import dig, objects_at
from lorenz.model.runs import Usage
from lorenz.model.settings import Prices

MAX_FIGURE = 1e15  # Beyond it a report is nonsense, and sums of it would overflow the ledger.
RECALLED_CALLS = 64


class Tokens(NamedTuple):
    read: int = 0  # Includes the tokens from the cache.
    written: int = 0
    total: int = 0
    cache_read: int = 0
    cache_write: int = 0

    def plus(self, other: "Tokens", sign: int = 1) -> "Tokens":
        return Tokens(*(mine + sign * theirs for mine, theirs in zip(self, other, strict=True)))

    def at_least(self, floor: "Tokens") -> "Tokens":
        return Tokens(*map(max, self, floor))


NONE = Tokens()


@dataclass(frozen=True, slots=True)
class Meter:
    """What a run has used so far, from reports that each family of bridge gives in its own way."""

    family: Family | None = None
    cumulative: bool = False  # A prompt's response holds the session's total, not the turn's.
    settled: Tokens = NONE
    in_turn: Tokens = NONE  # Counted call by call.
    calls: dict[str, Tokens] = field(default_factory=dict)  # Claude's latest, by id.
    main_call: str = ""  # The latest that is no sub-agent's.
    contexts: dict[str, int] = field(default_factory=dict)  # The size of each session's latest call.
    at_bridge_start: Tokens = NONE
    cost: float | None = None
    estimate: float = 0  # For Claude's calls since it last said its cost.
    lost_estimate: float = 0  # The part of `cost` that is an estimate, for a bridge that was killed.
    reported_cost: float = 0  # The running bridge's latest figure, which is cumulative.
    conversation_cost: float | None = None  # The same, but it outlasts the bridge. None: not known yet.
    counts_calls: bool = False  # The agent reports each call in full, which beats its report of a turn.
    tallied_before: tuple[Tokens, float] | None = None  # What the conversation's tally holds that is not this run's.

    @property
    def tokens(self) -> Tokens:
        return self.settled.plus(self.in_turn)

    def priced(self, prices: Prices | None) -> Usage:
        """The agent's own figure replaces the one from prices, and is never added to it."""
        read, written, total, cache_read, cache_write = self.tokens
        if self.estimate:
            return Usage(read, written, total, round((self.cost or 0) + self.estimate, 10))
        if self.cost is not None or prices is None or not total:
            return Usage(read, written, total, self.cost)
        return Usage(read, written, total, price(prices, read, written, cache_read, cache_write))

    def bridge_started(self, family: Family | None, *, cumulative: bool) -> "Meter":
        """A new process counts from zero again, unless `cost_starts_at` says otherwise."""
        kept = Meter(
            family, cumulative or family == "copilot", self.tokens, at_bridge_start=self.tokens, cost=self.cost
        )
        kept = kept._spend(self.estimate) if self.estimate else kept
        return replace(kept, conversation_cost=self.conversation_cost, lost_estimate=self.estimate)

    def cost_starts_at(self, stated: Any) -> "Meter":
        """What the conversation had cost when it was opened. Any excess over the last figure is a killed turn's."""
        amount = figure(stated) or 0
        unreported = 0 if self.conversation_cost is None else amount - self.conversation_cost - self.lost_estimate
        return replace(
            self._spend(unreported) if unreported > 0 else self, reported_cost=amount, conversation_cost=amount
        )

    def turn_ended(self, response: Any) -> "Meter":
        if self.counts_calls:
            return self
        reported = self._in_response(response)
        if self.cumulative:
            reported = self.at_bridge_start.plus(reported).at_least(self.settled).plus(self.settled, -1)
        if (unreported := self.in_turn.total - reported.total) > 0:  # A sub-agent's, or a turn's that was cut off.
            share = Tokens(*(part * unreported // self.in_turn.total for part in self.in_turn))
            reported = reported.plus(share._replace(read=unreported - share.written, total=unreported))
        return replace(self, settled=self.settled.plus(reported), in_turn=NONE)

    def called(self, tokens: Tokens, usd: float | None) -> "Meter":
        return replace(self._spend(usd) if usd else self, settled=self.settled.plus(tokens), counts_calls=True)

    def tallied(self, tokens: Tokens, usd: float | None) -> "Meter":
        """The conversation's totals. The first comes before any call, and later ones add what sub-agents spent."""
        tokens, usd = tokens.plus(self.settled, -1), (usd or 0) - (self.cost or 0)
        if self.tallied_before is None:
            return replace(self, tallied_before=(tokens, usd), counts_calls=True)
        tokens_before, usd_before = self.tallied_before
        uncounted = tokens.plus(tokens_before, -1).at_least(NONE)._replace(cache_read=0, cache_write=0)
        return self.called(uncounted, max(round(usd - usd_before, 10), 0))

    def claude_called(self, call_id: str | None, usage: Any, prices: Prices, *, is_main: bool) -> "Meter":
        """Several messages tell of one call, each with the figures so far."""
        call_id = call_id or self.main_call
        before = self.calls.get(call_id, NONE)
        cached = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
        read, written = count(usage, "input_tokens") + sum(cached), count(usage, "output_tokens")
        now = Tokens(read, written, 0, *cached).at_least(before)
        now = now._replace(total=now.read + now.written)
        calls = dict([*(self.calls | {call_id: now}).items()][-RECALLED_CALLS:])
        more, main_call = now.plus(before, -1), call_id if is_main else self.main_call
        estimate = self.estimate + price(prices, more.read, more.written, more.cache_read, more.cache_write)
        return replace(self, in_turn=self.in_turn.plus(more), calls=calls, main_call=main_call, estimate=estimate)

    def updated(self, session_id: str, update: Any) -> "Meter":
        """A `usage_update`. Codex and Gemini send one for each model call, and others may repeat theirs."""
        if self.counts_calls or self.family == "opencode":  # Their cost includes earlier runs'.
            return self
        meter = self._called(session_id, count(update, "used")) if self.family in ("codex", "gemini") else self
        cost = dig(update, "cost")
        amount = figure(dig(cost, "amount"))
        if amount is None or dig(cost, "currency") not in ("USD", None):
            return meter
        if amount <= self.reported_cost and self.estimate:
            return meter  # It does not cover the calls since.
        amount, meter = max(amount, self.reported_cost), replace(meter, estimate=0)
        return replace(meter._spend(amount - self.reported_cost), reported_cost=amount, conversation_cost=amount)

    def _called(self, session_id: str, used: int) -> "Meter":
        """Count a call of which only the total is known.

        As many tokens as the call before had count as read from the cache, and the rest as input.
        """
        before = self.contexts.get(session_id, 0)
        call = Tokens(read=used, total=used, cache_read=before if before <= used else 0)
        return replace(self, in_turn=self.in_turn.plus(call), contexts=self.contexts | {session_id: used})

    def _spend(self, dollars: float) -> "Meter":
        return replace(self, cost=round((self.cost or 0.0) + dollars, 10))

    def _in_response(self, response: Any) -> Tokens:
        tokens = self._read(dig(response, "usage"), "cachedReadTokens")
        if self.family != "claude":
            return tokens
        by_model = NONE  # These have the sub-agents' too.
        for row in objects_at(response, "_meta", "quota", "model_usage"):
            by_model = by_model.plus(self._read(row.get("token_count"), "cachedInputTokens"))
        return by_model if by_model.total > tokens.total else tokens

    def _read(self, report: Any, cache_read: str) -> Tokens:
        cached = count(report, cache_read), count(report, "cachedWriteTokens")
        read, written = count(report, "inputTokens"), count(report, "outputTokens")
        if self.family == "gemini":  # Its input has the cache's tokens, and its output lacks the thinking.
            written += count(report, "thoughtTokens")
        elif self.family != "copilot":
            read += sum(cached)
        return Tokens(read, written, max(count(report, "totalTokens"), read + written), *cached)


def price(prices: Prices, read: int, written: int, cache_read: int = 0, cache_write: int = 0) -> float:
    """`read` includes the cache's tokens."""
    counts = max(read - cache_read - cache_write, 0), written, cache_read, cache_write
    rates = prices.input, prices.output, prices.cache_read, prices.cache_write
    dollars = sum(part * (prices.input if rate is None else rate) for part, rate in zip(counts, rates, strict=True))
    return round(dollars / 1e6, 10)


def figure(value: Any) -> float | None:
    return value if type(value) in (int, float) and 0 <= value < MAX_FIGURE else None


def count(report: Any, name: str) -> int:
    return int(figure(dig(report, name)) or 0)
