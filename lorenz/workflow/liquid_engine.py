"""Strict Liquid, with limits, for prompts and hooks."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, lru_cache
from io import StringIO
from typing import Any, TextIO

from liquid import BoundTemplate, Environment, RenderContext
from liquid.builtin.expressions import FilteredExpression
from liquid.builtin.output import Output, OutputNode
from liquid.builtin.tags.echo_tag import EchoTag
from liquid.exceptions import BlockNestingError, LiquidError, ResourceLimitError, UndefinedError
from liquid.expression import Expression
from liquid.output import LimitedStringIO
from liquid.token import Token
from liquid.undefined import UNDEFINED, is_undefined

from lorenz.workflow import liquid_dialect, liquid_filters, liquid_lexer, shell
from lorenz.workflow.allowance import DO_LESS, MAX_LOOPS, MAX_OUTPUT, Allowance, LimitError, within_limit
from lorenz.workflow.errors import TemplateError, did_you_mean
from lorenz.workflow.liquid_values import to_text
from lorenz.workflow.variables import Reference

TOO_LONG = "an expression has too many parts; split it with `assign`"
UNFIT_VALUE = "a tag or a filter cannot use the value that it was given"
_RESULT = "lorenz-result"  # A variable that holds the value of a filter's expression for a moment.
# Where python-liquid wants a name, it says which of its classes it found.
_NO_NAME = re.compile(r"expected an? (identifier|name|string or variable), found .*|invalid identifier")


class _Context(RenderContext):
    script: TextIO | None = None  # For a hook: the buffer that becomes the script, and the values for its placeholders.
    hook_values: list[str]
    allowance: Allowance

    def get(self, path: list[object], *, token: Token | None, default: object = UNDEFINED) -> object:
        """An unknown name fails wherever it stands, even in `if`. A property of nil is nil."""
        self.allowance.check_time()
        value: Any = self.scope
        for depth, name in enumerate(path):
            try:
                is_character = isinstance(value, str) and isinstance(name, int)
                value = self.get_item(value, name) if depth and not is_character else value[name]
            except IndexError:
                return None
            except (KeyError, TypeError):
                dotted = to_text(["nil" if name is None else name for name in path[: depth + 1]], ".")
                raise UndefinedError(f"undefined variable: {dotted}", token=token) from None
            if value is None or is_undefined(value):
                return None
        return value

    def filter(self, name: str, token: Token | None) -> Callable[..., object]:
        def limited(*arguments: Any, **options: Any) -> object:
            try:
                self.allowance.check_time()
                return within_limit(liquid_filters.apply(name, arguments, options, self._evaluate))
            except LimitError as error:
                raise ResourceLimitError(str(error), token=token) from None
            except TemplateError as error:
                line = _line(token.source, token.start_index) if token else None
                raise TemplateError(error.problem.message, line, error.problem.fix) from None

        return limited

    def _evaluate(self, expression: str, variables: dict[str, Any]) -> Any:
        """For filters such as `where_exp`, whose argument is what may follow the `=` of an `assign`."""
        if "%}" in expression:
            raise TemplateError("a filter's expression cannot hold %}")
        self.allowance.check_time()
        source = f"{{% assign {_RESULT} = {expression} %}}"
        with _located(source), self.extend(variables):
            for node in parse(source).nodes:
                node.render(self, StringIO())
        return self.locals.pop(_RESULT)


class _OutputNode(OutputNode):
    def render_to_output(self, context: RenderContext, buffer: TextIO) -> int:
        assert isinstance(context, _Context)
        if not isinstance(expression := self.expression, FilteredExpression):
            return 0  # A bare `echo`.
        if context.script is None:
            return buffer.write(to_text(expression.evaluate(context)))
        filters = expression.filters or []
        last = filters[-1].name if filters else None
        if last == "shell_escape":
            expression = FilteredExpression(expression.token, expression.left, filters[:-1])
        raw = last == "raw"
        text = to_text(expression.evaluate(context), "" if raw else ",").replace(shell.PLACEHOLDER, "")
        if raw:
            return buffer.write(text)
        if buffer is not context.script:  # Inside `capture`, where filters may yet change the text.
            return buffer.write(shell.quote(text))
        context.hook_values.append(context.allowance.count_output(text))
        return buffer.write(shell.PLACEHOLDER)


class _Output(Output):
    node_class = _OutputNode


class _Echo(EchoTag):
    node_class = _OutputNode  # type: ignore[assignment]


class _Environment(Environment):
    loop_iteration_limit = MAX_LOOPS
    output_stream_limit = MAX_OUTPUT
    local_namespace_limit = 4 * MAX_OUTPUT
    suppress_blank_control_flow_blocks = False
    logical_not_operator = True
    string_first_and_last = True

    def tokenizer(self) -> Callable[[str], Iterator[Token]]:
        return liquid_lexer.tokenize


@cache
def environment() -> Environment:
    liquid = _Environment()
    liquid.add_tag(_Output)
    liquid.add_tag(_Echo)
    liquid.filters = dict(liquid_filters.FILTERS)
    return liquid


def _line(source: str, index: int) -> int:
    return source.count("\n", 0, max(index, 0)) + 1


@contextmanager
def _located(source: str) -> Iterator[None]:
    try:
        yield
    except BlockNestingError:
        raise TemplateError(f"blocks are nested more than {_Environment.block_nesting_limit} deep") from None
    except LiquidError as error:
        if isinstance(error.__cause__, RecursionError):
            raise TemplateError(TOO_LONG) from None
        index = error.token.start_index if error.token else -1
        fix = DO_LESS if isinstance(error, ResourceLimitError) else None
        message = _NO_NAME.sub("expected the name of a variable", str(error.message))
        if message.startswith("integer string conversion limit"):
            message = "a number is too large"
        raise TemplateError(message, _line(source, index) if index >= 0 else None, fix) from None
    except RecursionError:
        raise TemplateError(TOO_LONG) from None
    except LimitError as error:
        raise TemplateError(str(error), None, DO_LESS) from None
    except (ArithmeticError, ValueError, TypeError):
        raise TemplateError(UNFIT_VALUE) from None


def parse(source: str, *, hook: bool = False) -> BoundTemplate:
    return _parse(source, hook)  # The cache would tell a default from the same value given.


@lru_cache(maxsize=16)
def _parse(source: str, hook: bool) -> BoundTemplate:
    with _located(source):
        template = environment().from_string(source)
        analysis = template.analyze(include_partials=False)
    for name, spans in analysis.filters.items():
        if name not in environment().filters:
            fix = did_you_mean(name, environment().filters)
            raise TemplateError(f"undefined filter: {name}", _line(source, spans[0].index), fix)
    # `cycle` prints its arguments unquoted.
    for name in analysis.tags.keys() & ({"include", "render", "cycle"} if hook else {"include", "render"}):
        line = _line(source, analysis.tags[name][0].index)
        raise TemplateError(f"the {name} tag is not supported", line, "Write the text in its place.")
    with _located(source):
        for expression in _expressions(template):
            liquid_dialect.adapt(expression)
    return template


def _expressions(template: BoundTemplate) -> list[Expression]:
    nodes, context = list(template.nodes), RenderContext(template)
    for node in nodes:
        nodes += node.children(context, include_partials=False)
    expressions = [expression for node in nodes for expression in node.expressions()]
    for expression in expressions:
        expressions += expression.children()
    return expressions


def references(source: str, *, hook: bool = False) -> Iterator[Reference]:
    """Every variable that the template reads from outside, in any branch."""
    analysis = parse(source, hook=hook).analyze(include_partials=False)
    blockers = set(re.findall(r"\bfor\s+(\w+)\s+in\s+issue\.blocked_by\b", source)) - analysis.locals.keys()
    outside = {variable.span.index for variables in analysis.globals.values() for variable in variables}
    line_ends = [end.start() for end in re.finditer("\n", source)]
    for name, variables in analysis.variables.items():
        for variable in variables:
            line = bisect_left(line_ends, variable.span.index) + 1
            if name in blockers:
                yield Reference(["issue", "blocked_by", 0, *variable.segments[1:]], str(variable), line)
            elif variable.span.index in outside and name not in (*analysis.locals, "now", "today"):
                yield Reference(list(variable.segments), str(variable), line)


def render(source: str, variables: Mapping[str, Any], *, hook: bool = False) -> str:
    template = parse(source, hook=hook)
    context, buffer = _Context(template, globals=variables), LimitedStringIO(limit=MAX_OUTPUT)
    context.script, context.hook_values, context.allowance = buffer if hook else None, [], Allowance()
    with _located(source):
        template.render_with_context(context, buffer)
    return shell.fill(buffer.getvalue(), context.hook_values) if hook else buffer.getvalue()
