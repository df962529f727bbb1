"""How much one rendering of a template may use, in either engine. Going past that raises a LimitError."""

import re
import time
from collections.abc import Sequence, Sized
from typing import Any, TypeVar

T = TypeVar("T")

MAX_OUTPUT = 4_000_000  # Characters, in the result and in each value on the way to it.
MAX_LOOPS = 100_000
MAX_CPU_SECONDS = 5
MAX_NUMBER_BITS = 10_000
DO_LESS = "Loop less, or shorten the issue's text, as in `issue.description | truncate`."
# Filters and methods that make as much as a number says.
_PADDING = ("center", "ljust", "rjust", "zfill", "expandtabs", "batch", "slice", "tojson")
_WIDE_FIELD = re.compile(r"[%:][-+ #<>^=.]{0,3}[0-9]{8}|%[-+ #0.]{0,3}\*")


class LimitError(Exception):
    pass


class Allowance:
    def __init__(self) -> None:
        self._ends = time.thread_time() + MAX_CPU_SECONDS
        self._loops = self._output = 0

    def check_time(self) -> None:
        if time.thread_time() > self._ends:
            raise LimitError(f"the template takes more than {MAX_CPU_SECONDS} s to render")

    def count_loop(self) -> None:
        self.check_time()
        self._loops += 1
        if self._loops > MAX_LOOPS:
            raise LimitError(f"loop iteration limit reached: a template may loop {MAX_LOOPS} times")

    def count_output(self, text: str) -> str:
        self._output += len(text)
        if self._output > MAX_OUTPUT:
            raise LimitError(f"output stream limit reached: a template may make {MAX_OUTPUT} characters")
        return text


def within_limit(value: T) -> T:
    """Returns the value, or raises if it is too large.

    A list counts as long as its text, since it may hold one long string many times.
    """
    size, values = 0, [value]
    while values and size <= MAX_OUTPUT:
        item = values.pop()
        if isinstance(item, int) and item.bit_length() > MAX_NUMBER_BITS:
            raise LimitError("a number is too large")
        if isinstance(item, (str, list, tuple, dict)):
            size += len(item)
        if isinstance(item, (list, tuple, dict)):
            values += item.values() if isinstance(item, dict) else item
    require_room("a value", size)
    return value


def check_growth(name: str, arguments: Sequence[Any]) -> None:
    """Call it before a filter or method whose result may be too large to make and then measure.

    The input is the first argument.
    """
    size = 0
    match name, arguments:
        case "replace", [str(text), str(old), str(new), *_]:
            size = text.count(old) * (len(new) - len(old))
        case "join", [Sized() as one, Sized() as other, *_]:
            size = (len(one) - 1) * (len(other) - 1)  # The filter has the items first, and the method the separator.
        case "format" | "%", [str(text), *_] if _WIDE_FIELD.search(text):
            size = MAX_OUTPUT + 1
        case "indent", [str(text), int() | str() as width, *_]:
            size = (text.count("\n") + 1) * (width if isinstance(width, int) else len(width))
        case _ if name in _PADDING:
            size = max((number for number in arguments if isinstance(number, int)), default=0)
    require_room(f"the result of {name}", size)


def require_room(what: str, size: int) -> None:
    if size > MAX_OUTPUT:
        raise LimitError(f"{what} is too large: the limit is {MAX_OUTPUT} characters")
