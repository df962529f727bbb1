"""Where LiquidJS, which prompts and hooks were written for, reads an expression otherwise than python-liquid."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from liquid import RenderContext
from liquid.builtin.expressions import BooleanExpression, LoopExpression, logical
from liquid.builtin.expressions.primitive import Blank, RangeLiteral
from liquid.exceptions import ResourceLimitError
from liquid.expression import Expression
from liquid.token import Token

from lorenz.workflow.allowance import MAX_LOOPS
from lorenz.workflow.liquid_values import comparable, contains, equals, to_whole

_ORDERINGS = {
    logical.LtExpression: operator.lt,
    logical.LeExpression: operator.le,
    logical.GtExpression: operator.gt,
    logical.GeExpression: operator.ge,
}


def adapt(expression: Expression) -> None:
    """Changes the parsed template in place, as python-liquid has no hook for an expression."""
    if isinstance(expression, BooleanExpression):
        expression.expression = _condition(expression.expression)
    elif isinstance(expression, RangeLiteral):
        expression.__class__ = _Range
    elif isinstance(expression, LoopExpression):
        expression.__class__ = _Loop


def _condition(expression: Any) -> Any:
    """The same condition under JavaScript's rules."""
    joins = (logical.LogicalAndExpression, logical.LogicalOrExpression)
    if isinstance(expression, logical.LogicalNotExpression):
        if isinstance(join := expression.right, joins):  # `not a and b` is `(not a) and b`.
            join.left = logical.LogicalNotExpression(expression.token, join.left)
            return _condition(join)
        expression.right = _condition(expression.right)
    elif isinstance(expression, joins):
        expression.left, expression.right = _condition(expression.left), _condition(expression.right)
    elif ordering := _ORDERINGS.get(type(expression)):
        return _Comparison(expression, lambda left, right: ordering(*comparable(left, right)))
    elif isinstance(expression, logical.ContainsExpression):
        return _Comparison(expression, contains)
    elif isinstance(expression, (logical.EqExpression, logical.NeExpression)) and isinstance(expression.right, Blank):
        wanted = isinstance(expression, logical.EqExpression)
        return _Comparison(expression, lambda left, blank: equals(left, blank) == wanted)
    return expression


class _Comparison(Expression):
    def __init__(self, original: Any, compare: Callable[[Any, Any], bool]) -> None:
        super().__init__(original.token)
        self.left, self.right, self.compare = original.left, original.right, compare

    def evaluate(self, context: RenderContext) -> object:
        return self.compare(self.left.evaluate(context), self.right.evaluate(context))

    def children(self) -> list[Expression]:
        return [self.left, self.right]


class _Range(RangeLiteral):
    __slots__ = ()

    def evaluate(self, context: RenderContext) -> range:
        numbers = range(to_whole(self.start.evaluate(context)), to_whole(self.stop.evaluate(context)) + 1)
        if len(numbers) > MAX_LOOPS:
            message = f"loop iteration limit reached: a range has more than {MAX_LOOPS} items"
            raise ResourceLimitError(message, token=self.token)
        return numbers


class _Loop(LoopExpression):
    """A `limit` or an `offset` that is nil, or no number, is 0."""

    __slots__ = ()

    def _to_int(self, obj: object, *, token: Token) -> int:
        return to_whole(obj)

    def evaluate(self, context: RenderContext) -> tuple[Iterator[object], int]:
        if self.limit and to_whole(self.limit.evaluate(context)) <= 0:  # python-liquid takes 0 for no limit.
            return iter(()), 0
        return super().evaluate(context)
