"""`prompt.engine: jinja2`: sandboxed and strict. Imported only for a workflow that asks for it."""

import traceback
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import jinja2
from jinja2 import meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment, safe_range

from lorenz.workflow.errors import TemplateError
from lorenz.workflow.variables import MAX_LOOPS, MAX_OUTPUT, Reference


class _Environment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(("*", "**"))

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        sizes = [len(side) if isinstance(side, (str, list, tuple)) else side for side in (left, right)]
        repeats = operator == "*" and sizes != [left, right]
        if (repeats and sizes[0] * sizes[1] > MAX_OUTPUT) or (operator == "**" and abs(right) > 1000):
            raise OverflowError(f"the result of {operator} is too large")
        return super().call_binop(context, operator, left, right)


_ENVIRONMENT = _Environment(undefined=jinja2.StrictUndefined, finalize=lambda value: "" if value is None else value)


@lru_cache(maxsize=4)
def parse(source: str) -> jinja2.Template:
    try:
        # Jinja itself lets an unknown filter pass when it stands in a branch.
        for node in _ENVIRONMENT.parse(source).find_all(nodes.Filter):
            if node.name not in _ENVIRONMENT.filters:
                raise TemplateError(f"undefined filter: {node.name}", node.lineno)
        return _ENVIRONMENT.from_string(source)
    except jinja2.TemplateSyntaxError as error:
        raise TemplateError(str(error.message), error.lineno) from None
    except (RecursionError, SyntaxError):
        raise TemplateError("the template is nested too deeply") from None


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
        if isinstance(root, nodes.Name) and root.name in outside and not (path and id(node) in methods):
            yield Reference([root.name, *path], ".".join([root.name, *path]), node.lineno)


def render(source: str, variables: Mapping[str, Any]) -> str:
    template, pieces, size, loops = parse(source), [], 0, 0

    def counted_range(*arguments: int) -> range:
        nonlocal loops
        numbers = safe_range(*arguments)
        if (loops := loops + len(numbers)) > MAX_LOOPS:
            raise OverflowError("loop iteration limit reached")
        return numbers

    try:
        for piece in template.generate(variables, range=counted_range):
            pieces.append(piece)
            if (size := size + len(piece)) > MAX_OUTPUT:
                raise OverflowError("output stream limit reached")
    except Exception as error:  # A template's expressions are Python's, and can raise anything.
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == "<template>"]
        prefix = "undefined variable: " if isinstance(error, jinja2.UndefinedError) else ""
        raise TemplateError(f"{prefix}{error}", lines[-1] if lines else None) from None
    return "".join(pieces)
