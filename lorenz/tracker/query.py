"""The query language of the `*_query` tools: filter, sort, page and project flat rows. Pure."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from lorenz.sdk import ToolError
from lorenz.tracker.tools import Arguments, schema

Row = Mapping[str, Any]
Test = Callable[[Any], bool]

MAX_DEPTH = 12
MAX_NODES = 200
DEFAULT_LIMIT = 100
MAX_LIMIT = 1000
ORDERINGS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}
OPERATORS = ("eq", "ne", *ORDERINGS, "in", "nin", "contains", "has", "exists")


@dataclass(frozen=True)
class Query:
    where: Test
    select: Sequence[str]
    order_by: Sequence[tuple[str, bool]]  # Field, descending.
    limit: int
    offset: int

    def run(self, rows: Iterable[Row]) -> dict[str, Any]:
        matches = list(filter(self.where, rows))
        for field, descending in reversed(self.order_by):
            matches = _sorted(matches, field, descending)
        page = matches[self.offset : self.offset + self.limit]
        shown = [{field: row[field] for field in self.select if field in row} for row in page]
        return {"rows": shown, "total": len(matches)}


@dataclass(frozen=True)
class Table:
    """What one tool's rows look like."""

    fields: Sequence[str]
    default_select: Sequence[str]
    select_only: Sequence[str] = ()

    def parse(self, arguments: Mapping[str, Any]) -> Query:
        given = {name: value for name, value in arguments.items() if value is not None}
        select = given.get("select", list(self.default_select))
        if not isinstance(select, list) or not all(isinstance(field, str) for field in select):
            raise ToolError("select must be an array of field-name strings")
        order_by = given.get("order_by", [])
        if not isinstance(order_by, list):
            raise ToolError("order_by must be an array")
        limit, offset = given.get("limit", DEFAULT_LIMIT), given.get("offset", 0)
        if not is_integer(limit) or limit < 1:
            raise ToolError("limit must be a positive integer")
        if not is_integer(offset) or offset < 0:
            raise ToolError("offset must be a non-negative integer")
        orders: dict[str, bool] = {}
        for field, descending in map(self._order, order_by):
            orders.setdefault(field, descending)  # A field's second mention can break no tie.
        where = self._filter(given["where"], 1, count(1).__next__) if "where" in given else lambda _: True
        known = [field for field in dict.fromkeys(select) if field in (*self.fields, *self.select_only)]
        return Query(where, known, list(orders.items()), min(int(limit), MAX_LIMIT), int(offset))

    def arguments(self) -> Arguments:
        grammar = (
            'A filter: {"field": F, "op": OP, "value": V}, {"and": [filters]}, {"or": [filters]} or {"not": filter}. '
            "OP is eq, ne, lt, lte, gt or gte (V is a scalar); in or nin (a list of scalars); contains (a substring); "
            'has (an exact item of a list field); or exists (a boolean). "ci": true makes contains and has ignore '
            f"case. F is one of: {', '.join(self.fields)}."
        )
        order = schema({"field": _one_of(self.fields)}, {"dir": _one_of(("asc", "desc"))})
        return {
            "where": {"type": "object", "description": grammar},
            "select": {
                "type": "array",
                "items": _one_of((*self.fields, *self.select_only)),
                "description": f"Default: {', '.join(self.default_select)}.",
            },
            "order_by": {"type": "array", "items": order},
            "limit": {"type": "integer", "description": f"Default {DEFAULT_LIMIT}, at most {MAX_LIMIT}."},
            "offset": {"type": "integer", "description": "Matches to skip. Default 0."},
        }

    def _order(self, item: Any) -> tuple[str, bool]:
        if not isinstance(item, dict) or not isinstance(item.get("field"), str):
            raise ToolError("order_by items must be objects with a string 'field'")
        if item.get("dir") not in (None, "asc", "desc"):
            raise ToolError("order_by dir must be 'asc' or 'desc'")
        return self._known(item["field"], "order_by"), item.get("dir") == "desc"

    def _known(self, field: str, argument: str) -> str:
        if field not in self.fields:
            fault = f"'{field}' can only be selected" if field in self.select_only else f"unknown field '{field}'"
            raise ToolError(f"{argument}: {fault} (valid fields: {', '.join(self.fields)})")
        return field

    def _filter(self, node: Any, depth: int, count_node: Callable[[], int]) -> Test:
        if depth > MAX_DEPTH:
            raise ToolError(f"filter nesting exceeds {MAX_DEPTH} levels")
        if count_node() > MAX_NODES:
            raise ToolError(f"filter has more than {MAX_NODES} nodes")
        if not isinstance(node, dict):
            raise ToolError("filter: each node must be an object")
        word = next((word for word in ("and", "or", "not") if word in node), None)
        if word is None:
            return self._predicate(node)
        if len(node) > 1:
            raise ToolError(f"filter: '{word}' must be the only key of its node")
        if word == "not":
            inner = self._filter(node[word], depth + 1, count_node)
            return lambda row: not inner(row)
        if not isinstance(node[word], list) or not node[word]:
            raise ToolError(f"filter: '{word}' must be a non-empty array")
        parts = [self._filter(part, depth + 1, count_node) for part in node[word]]
        combine = all if word == "and" else any
        return lambda row: combine(part(row) for part in parts)

    def _predicate(self, node: dict[str, Any]) -> Test:
        if not isinstance(node.get("field"), str):
            raise ToolError("filter: a node needs a string 'field', or one of 'and', 'or' and 'not'")
        field, op = self._known(node["field"], "filter"), node.get("op")
        if op not in OPERATORS:
            raise ToolError(f"filter: unknown op '{op}'", validOps=OPERATORS)
        if "value" not in node:
            raise ToolError(f"filter: '{op}' needs a 'value'")
        value = node["value"]
        if op == "exists":
            _require(isinstance(value, bool), op, "a boolean")
            return lambda row: (field in row) == value
        test = _test(op, value, ignore_case=node.get("ci") is True)
        return lambda row: field in row and test(row[field])


def _test(op: str, value: Any, ignore_case: bool) -> Test:
    def fold(item: Any) -> Any:
        return item.lower() if ignore_case and isinstance(item, str) else item

    if op in ("in", "nin"):
        _require(isinstance(value, list) and all(map(_is_scalar, value)), op, "an array of scalars")
        members = set(map(_identity, value))
        return lambda found: (_identity(found) in members) == (op == "in")
    if op == "contains":
        _require(isinstance(value, str), op, "a string")
        return lambda found: any(fold(value) in fold(_text(item)) for item in _items(found))
    _require(_is_scalar(value), op, "a scalar")
    if op == "has":
        return lambda found: any(_identity(fold(item)) == _identity(fold(value)) for item in _items(found))
    if op in ("eq", "ne"):
        return lambda found: (_identity(found) == _identity(value)) == (op == "eq")
    bound = _rank(value)

    def is_ordered(found: Any) -> bool:
        rank = _rank(found)
        is_same_kind = bound and rank and rank[0] == bound[0]
        return bool(is_same_kind and ORDERINGS[op](rank, bound))

    return is_ordered


def _sorted(rows: list[Row], field: str, descending: bool) -> list[Row]:
    """Values that have no order, such as null, tie with each other and come last in both directions."""
    ranked = [(_rank(row.get(field)), row) for row in rows]
    ordered = sorted((pair for pair in ranked if pair[0]), key=operator.itemgetter(0), reverse=descending)
    return [row for _, row in ordered] + [row for rank, row in ranked if not rank]


def _rank(value: Any) -> tuple[Any, ...]:
    if isinstance(value, str):
        return "text", value.encode("utf-16-be", "surrogatepass")
    return ("number", value) if _is_number(value) else ()


def _identity(value: Any) -> object:
    """Equal only for strictly equal scalars. Python alone would take true for 1."""
    return (isinstance(value, bool), value) if _is_scalar(value) else object()


def _items(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return str(value).lower() if isinstance(value, int | float) else ""


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, list | tuple | dict)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_integer(value: Any) -> bool:
    return _is_number(value) and value % 1 == 0


def _require(holds: bool, op: str, shape: str) -> None:
    if not holds:
        raise ToolError(f"filter: '{op}' value must be {shape}")


def _one_of(names: Sequence[str]) -> dict[str, Any]:
    return {"type": "string", "enum": list(names)}
