"""A run's tokens and cost, from what its bridges report. Pure; no total ever falls."""

from dataclasses import dataclass, replace
from typing import Any

from lorenz.model.runs import Usage
from lorenz.model.settings import Prices
from lorenz.session.acp.wire import dig

MAX_FIGURE = 1e15  # Beyond it a report is nonsense, and sums of it would overflow the ledger.
Tokens = tuple[int, ...]  # Input, output, total; and of the input, the cache's reads and writes.
NONE: Tokens = (0, 0, 0, 0, 0)


@dataclass(frozen=True, slots=True)
class Meter:
    cumulative: bool = False  # A prompt's response holds the session's total, not the turn's.
    input_includes_cache: bool = False
    tokens: Tokens = NONE
    cost: float | None = None
    at_turn_start: Tokens = NONE
    at_bridge_start: Tokens = NONE
    reported_cost: float = 0  # The running bridge's latest figure, which is cumulative.
    conversation_cost: float | None = None  # The same, but it outlasts the bridge. None: not known yet.

    @property
    def usage(self) -> Usage:
        return Usage(self.tokens[0], self.tokens[1], self.tokens[2], self.cost)

    def priced(self, prices: Prices | None) -> Usage:
        """The agent's own figure replaces the one from prices, and is never added to it."""
        if self.cost is not None or prices is None or self.tokens == NONE:
            return self.usage
        read, written, total, cache_read, cache_write = self.tokens
        return Usage(read, written, total, price(prices, read, written, cache_read, cache_write))

    def bridge_started(self, *, cumulative: bool, input_includes_cache: bool) -> "Meter":
        """A new process counts from zero again, unless `cost_starts_at` says otherwise."""
        fresh = Meter(cumulative, input_includes_cache, self.tokens, self.cost, self.tokens, self.tokens)
        return replace(fresh, conversation_cost=self.conversation_cost)

    def cost_starts_at(self, figure: Any) -> "Meter":
        """What the conversation had cost when it was opened. Any excess over the last figure is a killed turn's."""
        amount = _figure(figure) or 0
        unreported = 0 if self.conversation_cost is None else amount - self.conversation_cost
        return replace(
            self._spend(unreported) if unreported > 0 else self, reported_cost=amount, conversation_cost=amount
        )

    def turn_started(self) -> "Meter":
        return replace(self, at_turn_start=self.tokens)

    def turn_ended(self, response: Any) -> "Meter":
        base = self.at_bridge_start if self.cumulative else self.at_turn_start
        return self._at_least(_sum(base, self._read(dig(response, "usage"))))

    def updated(self, update: Any) -> "Meter":
        """A `usage_update`. Its `used` is the size of the context, not something spent."""
        cost = dig(update, "cost")
        amount = _figure(dig(cost, "amount"))
        if amount is None or dig(cost, "currency") not in ("USD", None):
            return self
        amount = max(amount, self.reported_cost)
        return replace(self._spend(amount - self.reported_cost), reported_cost=amount, conversation_cost=amount)

    def _spend(self, dollars: float) -> "Meter":
        return replace(self, cost=round((self.cost or 0.0) + dollars, 10))

    def _read(self, report: Any) -> Tokens:
        def count(name: str) -> int:
            return int(_figure(dig(report, name)) or 0)

        cached = count("cachedReadTokens"), count("cachedWriteTokens")
        read, written = count("inputTokens") + (0 if self.input_includes_cache else sum(cached)), count("outputTokens")
        return read, written, max(count("totalTokens"), read + written), *cached

    def _at_least(self, floor: Tokens) -> "Meter":
        return replace(self, tokens=tuple(map(max, self.tokens, floor)))


def price(prices: Prices, read: int, written: int, cache_read: int = 0, cache_write: int = 0) -> float:
    """`read` includes the cache's tokens."""
    counts = max(read - cache_read - cache_write, 0), written, cache_read, cache_write
    rates = prices.input, prices.output, prices.cache_read, prices.cache_write
    dollars = sum(count * (prices.input if rate is None else rate) for count, rate in zip(counts, rates, strict=True))
    return round(dollars / 1e6, 10)


def _figure(value: Any) -> float | None:
    return value if type(value) in (int, float) and 0 <= value < MAX_FIGURE else None


def _sum(left: Tokens, right: Tokens) -> Tokens:
    return tuple(a + b for a, b in zip(left, right, strict=True))
