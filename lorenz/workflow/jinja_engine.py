"""`prompt.engine: jinja2`: sandboxed and strict. Imported only for a workflow that asks for it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from functools import lru_cache, wraps
from typing import Any

import jinja2
import jinja2.debug  # Jinja would import it at the first error, and an upgrade may have changed it by then.
from jinja2 import meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from lorenz.workflow.allowance import MAX_NUMBER_BITS, Allowance, LimitError, check_growth, require_room, within_limit
from lorenz.workflow.errors import TemplateError, did_you_mean
from lorenz.workflow.jinja_errors import Undefined, explain
from lorenz.workflow.variables import Reference, join_surrogates

_allowance: ContextVar[Allowance] = ContextVar("allowance")


class _Environment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(("+", "*", "**", "%"))

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        sizes = [len(side) if isinstance(side, (str, list, tuple)) else side for side in (left, right)]
        if operator == "*" and sizes != [left, right]:
            require_room("the result of *", sizes[0] * sizes[1])
        if operator == "**" and abs(right) * int(left).bit_length() > MAX_NUMBER_BITS:
            raise LimitError("the result of ** is too large")
        check_growth(operator, (left, right))
        return within_limit(super().call_binop(context, operator, left, right))

    def call(self, context: Any, function: Any, /, *arguments: Any, **options: Any) -> Any:
        _allowance.get().check_time()  # A macro can loop by calling itself.
        method = getattr(function, "__wrapped__", function)
        check_growth(getattr(method, "__name__", ""), (getattr(method, "__self__", None), *arguments))
        return within_limit(super().call(context, function, *arguments, **options))

    @staticmethod
    def concat(pieces: Iterable[str]) -> str:
        """Joins what a macro or a `set` block has printed."""
        return "".join(within_limit(list(pieces)))


class _Metering(NodeTransformer):
    """Jinja has no hook for loops, for `~` or for literal lists, so they are passed through filters."""

    def generic_visit(self, node: nodes.Node, *arguments: Any, **options: Any) -> nodes.Node:
        node = super().generic_visit(node)
        if isinstance(node, nodes.For):
            node.iter = nodes.Filter(node.iter, "_counted", [], [], None, None, lineno=node.lineno)
        elif isinstance(node, (nodes.Concat, nodes.List, nodes.Dict)):
            return nodes.Filter(node, "_measured", [], [], None, None, lineno=node.lineno)
        return node


def _counted(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        _allowance.get().count_loop()
        yield item


def _limited(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    given = 1 if hasattr(function, "jinja_pass_arg") else 0  # Jinja's own argument, ahead of the input.

    @wraps(function)
    def limited(*arguments: Any, **options: Any) -> Any:
        _allowance.get().check_time()
        check_growth(name, (*arguments[given:], *options.values()))
        try:
            return within_limit(function(*arguments, **options))
        except Exception as error:
            error.add_note(f"the {name} filter")
            raise

    return limited


_ENVIRONMENT = _Environment(
    undefined=Undefined,
    finalize=lambda value: "" if value is None else value,
    optimized=False,  # Folding constants takes cubic time over a long chain.
)
_ENVIRONMENT.filters = {name: _limited(name, function) for name, function in _ENVIRONMENT.filters.items()}
_ENVIRONMENT.filters |= {"_counted": _counted, "_measured": within_limit}
del _ENVIRONMENT.globals["lipsum"]


@lru_cache(maxsize=4)
def parse(source: str) -> jinja2.Template:
    try:
        tree = _ENVIRONMENT.parse(source)
        # Jinja itself lets an unknown filter pass when it stands in a branch.
        for node in tree.find_all(nodes.Filter):
            if node.name not in _ENVIRONMENT.filters:
                fix = did_you_mean(node.name, _ENVIRONMENT.filters)
                raise TemplateError(f"undefined filter: {node.name}", node.lineno, fix)
        for tag in tree.find_all((nodes.Include, nodes.Import, nodes.FromImport, nodes.Extends)):
            raise TemplateError("a prompt cannot use another template", tag.lineno, "Write the text in its place.")
        return _ENVIRONMENT.from_string(_Metering().visit(tree).set_environment(_ENVIRONMENT))
    except jinja2.TemplateSyntaxError as error:
        if isinstance(error.__cause__, UnicodeError):
            fix = "Write a backslash that stands for itself twice."
            raise TemplateError("a string has a backslash that begins no escape", error.lineno, fix) from None
        raise TemplateError(str(error.message), error.lineno) from None
    except (RecursionError, SyntaxError) as error:
        if "repeated" in str(error) or "duplicate" in str(error):
            raise TemplateError("an argument is named twice") from None
        raise TemplateError("the template is nested too deeply") from None
    except ValueError:  # Python reads no integer of thousands of digits.
        raise TemplateError("a number is too large") from None


def references(source: str) -> Iterator[Reference]:
    """Every variable that the template reads from outside, in any branch."""
    tree = _ENVIRONMENT.parse(source)
    assigned = {name.name for name in tree.find_all(nodes.Name) if name.ctx != "load"}
    outside = meta.find_undeclared_variables(tree) - assigned
    methods = {id(call.node) for call in tree.find_all(nodes.Call)}
    for node in tree.find_all((nodes.Name, nodes.Getattr)):
        path: list[Any] = []
        root: nodes.Node = node
        while isinstance(root, nodes.Getattr):
            path, root = [root.attr, *path], root.node
        is_method = path and id(node) in methods
        if isinstance(root, nodes.Name) and root.name in outside and not is_method:
            yield Reference([root.name, *path], ".".join([root.name, *path]), node.lineno)


def render(source: str, variables: Mapping[str, Any]) -> str:
    template, allowance = parse(source), Allowance()
    earlier = _allowance.set(allowance)
    try:
        return join_surrogates("".join(map(allowance.count_output, template.generate(variables))))
    except Exception as error:  # A template's expressions are Python's, and can raise anything.
        raise explain(error, source, references(source)) from None
    finally:
        _allowance.reset(earlier)
