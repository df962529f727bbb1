"""Where LiquidJS, which existing prompts and hooks were written for, reads Liquid otherwise than python-liquid."""

import json
import math
import operator
import re
from collections.abc import Callable
from functools import wraps
from typing import Any

from liquid import RenderContext
from liquid.builtin.expressions import logical
from liquid.builtin.expressions.primitive import Blank
from liquid.expression import Expression
from liquid.filter import num_arg

Filter = Callable[..., Any]

_ORDERINGS = {
    logical.LtExpression: operator.lt,
    logical.LeExpression: operator.le,
    logical.GtExpression: operator.gt,
    logical.GeExpression: operator.ge,
}
# Their input, and their arguments, are made text first: nil is "", not "None".
_TEXT_FILTERS = (
    *("append", "prepend", "remove", "remove_first", "remove_last", "replace", "replace_first", "replace_last"),
    *("upcase", "downcase", "capitalize", "strip", "lstrip", "rstrip", "strip_newlines", "strip_html"),
    *("escape", "escape_once", "url_encode", "url_decode", "newline_to_br"),
)


def plain(value: Any) -> Any:
    """JavaScript has one kind of number: 4.0 prints as 4."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def to_text(value: Any, separator: str = "") -> str:
    if isinstance(value, (list, tuple)):
        return separator.join(to_text(item, separator) for item in value)
    if isinstance(value, (bool, dict)):
        return _json(value)
    return "" if value is None else str(plain(value))


def filters(built_in: dict[str, Filter]) -> dict[str, Filter]:
    return {name: _on_text(built_in[name]) for name in _TEXT_FILTERS} | {
        "json": _json,
        "jsonify": _json,
        "inspect": _json,
        "raw": lambda value: value,
        "join": _join,
        "date": _keeping_nil(built_in["date"]),
        "divided_by": _divided_by,
        "round": lambda value, digits=0: math.floor(num_arg(value, 0) * 10.0**digits + 0.5) / 10.0**digits,
        "push": lambda items, item: [*(items or ()), item],
        "slugify": lambda value: re.sub(r"[\W_]+", "-", to_text(value)).strip("-").lower(),
        "normalize_whitespace": lambda value: re.sub(r"\s+", " ", to_text(value)),
        "to_integer": lambda value: int(num_arg(value, 0)),
    }


def _json(value: Any, indent: int = 0) -> str:
    separators = (",", ": " if indent else ":")
    return json.dumps(plain(value), ensure_ascii=False, indent=min(indent, 10) or None, separators=separators)


def _join(items: Any, separator: Any = " ") -> str:
    return to_text(list(items) if isinstance(items, range) else items, to_text(separator))


def _divided_by(value: Any, divisor: Any, whole: bool = False) -> float:
    quotient = float(num_arg(value, 0)) / float(num_arg(divisor, 0))
    return math.floor(quotient) if whole else quotient


def _on_text(function: Filter) -> Filter:
    return wraps(function)(lambda *arguments, **options: function(*map(to_text, arguments), **options))


def _keeping_nil(function: Filter) -> Filter:
    return wraps(function)(lambda value, *rest, **options: value and function(value, *rest, **options))


def condition(expression: Any) -> Any:
    """The same condition under JavaScript's rules."""
    joins = (logical.LogicalAndExpression, logical.LogicalOrExpression)
    if isinstance(expression, logical.LogicalNotExpression):
        if isinstance(join := expression.right, joins):  # `not a and b` is `(not a) and b`.
            join.left = logical.LogicalNotExpression(expression.token, join.left)
            return condition(join)
        expression.right = condition(expression.right)
    elif isinstance(expression, joins):
        expression.left, expression.right = condition(expression.left), condition(expression.right)
    elif ordering := _ORDERINGS.get(type(expression)):
        return _Comparison(expression, lambda left, right: ordering(*_comparable(left, right)))
    elif isinstance(expression, (logical.EqExpression, logical.NeExpression)) and isinstance(expression.right, Blank):
        wanted = isinstance(expression, logical.EqExpression)
        return _Comparison(expression, lambda left, blank: (left is None or left is False or blank == left) == wanted)
    return expression


def _comparable(left: Any, right: Any) -> tuple[Any, Any]:
    """Two strings compare as text. Anything else compares as a number, and nil is 0."""
    if isinstance(left, str) and isinstance(right, str):
        return left, right
    return num_arg(0 if left is None else left, math.nan), num_arg(0 if right is None else right, math.nan)


class _Comparison(Expression):
    def __init__(self, original: Any, compare: Callable[[Any, Any], bool]) -> None:
        super().__init__(original.token)
        self.left, self.right, self.compare = original.left, original.right, compare

    def evaluate(self, context: RenderContext) -> object:
        return self.compare(self.left.evaluate(context), self.right.evaluate(context))

    def children(self) -> list[Expression]:
        return [self.left, self.right]
