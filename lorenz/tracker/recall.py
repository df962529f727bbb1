"""Finished tool calls, so that a repeated request is answered and not run again."""

from collections import OrderedDict

from lorenz.model.messages import ToolResult


class Recall:
    """Results are forgotten long before the fact that their calls ran, which costs little to keep."""

    def __init__(self, max_bytes: int = 8 << 20, max_calls: int = 10_000) -> None:
        self._max_bytes, self._max_calls = max_bytes, max_calls
        self._ran: OrderedDict[str, None] = OrderedDict()
        self._results: OrderedDict[str, tuple[ToolResult, int]] = OrderedDict()
        self._bytes = 0

    def has_run(self, call: str) -> bool:
        return call in self._ran

    def result(self, call: str) -> ToolResult | None:
        return self._results[call][0] if call in self._results else None

    def keep(self, call: str, result: ToolResult, size: int) -> None:
        self._ran[call] = None
        if len(self._ran) > self._max_calls:
            self._ran.popitem(last=False)
        self._results[call] = result, size
        self._bytes += size
        while len(self._results) > 1 and (self._bytes > self._max_bytes or len(self._results) > self._max_calls):
            _, (_, freed) = self._results.popitem(last=False)
            self._bytes -= freed
