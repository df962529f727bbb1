import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lorenz.sdk import ToolError
from lorenz.tracker.query import OPERATORS, Table
from lorenz.tracker.tools import schema

TABLE = Table(fields=("n", "a", "b"), default_select=("n",), select_only=("comments",))

scalars = st.none() | st.booleans() | st.integers(-2, 2) | st.sampled_from([0.5, "", "a", "A", "ab", "1"])
fields = st.sampled_from(["a", "b"])
tables = st.lists(st.dictionaries(fields, scalars | st.lists(scalars, max_size=3)), max_size=12).map(
    lambda rows: [row | {"n": n} for n, row in enumerate(rows)]
)


def predicates(ops, values):
    return st.fixed_dictionaries({"field": fields, "op": st.sampled_from(ops), "value": values})


leaves = (
    predicates(["eq", "ne", "lt", "lte", "gt", "gte", "has"], scalars)
    | predicates(["in", "nin"], st.lists(scalars, max_size=3))
    | predicates(["contains"], st.sampled_from(["", "a", "1"]))
    | predicates(["exists"], st.booleans())
)
filters = st.recursive(
    leaves,
    lambda inner: (
        st.fixed_dictionaries({"not": inner})
        | st.dictionaries(st.sampled_from(["and", "or"]), st.lists(inner, min_size=1), min_size=1, max_size=1)
    ),
    max_leaves=6,
)


def found(rows, **arguments):
    return [row["n"] for row in TABLE.parse(arguments).run(rows)["rows"]]


@pytest.mark.parametrize(
    ("cell", "op", "value", "holds"),
    [
        (1, "eq", 1.0, True),
        (1, "eq", True, False),
        ("a", "eq", "A", False),
        (None, "eq", None, True),
        (["a"], "eq", "a", False),
        (["a"], "ne", "a", True),
        (2, "lt", 10, True),
        ("2", "lt", "10", False),
        ("2", "lt", 10, False),
        (False, "lt", True, False),
        (None, "lte", None, False),
        ("\U0001f600", "lt", "\uff5e", True),  # UTF-16 order; by code point it is the other way round.
        (2, "gte", 2, True),
        (2, "gt", 2, False),
        (0, "in", [False, None], False),
        (["a"], "nin", ["a"], True),
        (["debug"], "contains", "bug", True),
        (["debug"], "has", "bug", False),
        (["x", "bug"], "has", "bug", True),
        ("Bug", "contains", "bug", False),
        (12, "contains", "2", True),
        (None, "contains", "None", False),
        (None, "exists", True, True),
    ],
)
def test_operators(cell, op, value, holds):
    assert bool(found([{"n": 0, "a": cell}], where={"field": "a", "op": op, "value": value})) == holds


@pytest.mark.parametrize("op", ["contains", "has"])
def test_ci_ignores_case(op):
    assert found([{"n": 0, "a": ["Bug"]}], where={"field": "a", "op": op, "value": "bUG", "ci": True}) == [0]


@given(tables, filters, filters)
def test_combinators_are_set_operations(rows, one, other):
    left, right = set(found(rows, where=one)), set(found(rows, where=other))
    assert found(rows, where={"and": [one, other]}) == sorted(left & right)
    assert found(rows, where={"or": [one, other]}) == sorted(left | right)
    assert found(rows, where={"not": one}) == sorted(set(range(len(rows))) - left)


@given(leaves)
def test_an_absent_field_matches_only_exists_false(node):
    assert bool(found([{"n": 0}], where=node)) == (node["op"] == "exists" and not node["value"])


@given(tables, filters, st.integers(1, 5), st.sampled_from(["asc", "desc"]))
def test_pages_add_up_to_the_whole(rows, where, size, direction):
    query = {"where": where, "order_by": [{"field": "a", "dir": direction}]}
    jsonschema.validate(query, schema({}, TABLE.arguments()))
    whole = found(rows, **query)
    assert [n for offset in range(0, 12, size) for n in found(rows, **query, limit=size, offset=offset)] == whole
    assert TABLE.parse(query | {"limit": size}).run(rows)["total"] == len(whole)


@given(st.lists(st.tuples(st.none() | st.integers(1, 3), st.sampled_from("xyz"))))
def test_sorting_is_stable_with_nulls_last(cells):
    rows = [{"n": n, "a": a, "b": b} for n, (a, b) in enumerate(cells)]
    expected = sorted(rows, key=lambda row: (-(row["a"] or 0), row["b"], row["n"]))
    assert found(rows, order_by=[{"field": "a", "dir": "desc"}, {"field": "b"}]) == [row["n"] for row in expected]


words = st.sampled_from(["and", "or", "not", "field", "op", "value", "dir", "a", *OPERATORS])
junk = st.recursive(scalars | words, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner))


@given(
    tables,
    st.dictionaries(st.sampled_from(["where", "select", "order_by", "limit", "offset"]), junk, max_size=2)
    | st.fixed_dictionaries({"where": st.fixed_dictionaries({"field": fields, "op": words | junk, "value": junk})}),
)
def test_any_json_is_answered_or_refused(rows, arguments):
    try:
        query = TABLE.parse(arguments)
    except ToolError as error:
        assert str(error).startswith(("filter", *arguments))
    else:
        assert query.run(rows)["total"] <= len(rows)


def test_defaults_and_the_largest_page():
    rows = [{"n": n, "a": 1, "nope": 2} for n in range(1200)]
    assert found(rows, where=None, select=None, order_by=None, limit=None, offset=None) == list(range(100))
    assert len(found(rows, limit=5000)) == 1000
    assert TABLE.parse({"select": ["a", "nope"], "limit": 1}).run(rows) == {"rows": [{"a": 1}], "total": 1200}


LEAF = {"field": "a", "op": "exists", "value": True}


def nested(levels):
    return LEAF if levels == 1 else {"not": nested(levels - 1)}


def test_a_filter_may_reach_its_limits():
    assert found([{"n": 0}], where=nested(12)) == [0]
    assert found([{"n": 0, "a": 1}], where={"and": [LEAF] * 199}) == [0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"where": nested(13)}, "filter nesting exceeds 12 levels"),
        ({"where": {"and": [LEAF] * 200}}, "filter has more than 200 nodes"),
        ({"where": LEAF | {"op": "like"}}, "filter: unknown op 'like'"),
        ({"where": LEAF | {"field": "c"}}, "filter: unknown field 'c' (valid fields: n, a, b)"),
        ({"where": LEAF | {"field": "comments"}}, "filter: 'comments' can only be selected"),
        ({"where": {"and": []}}, "filter: 'and' must be a non-empty array"),
        ({"where": {"and": [LEAF], "or": [LEAF]}}, "filter: 'and' must be the only key"),
        ({"select": "a"}, "select must be an array of field-name strings"),
        ({"order_by": "a"}, "order_by must be an array"),
        ({"order_by": [{"field": "a", "dir": "up"}]}, "order_by dir must be 'asc' or 'desc'"),
        ({"limit": 0}, "limit must be a positive integer"),
        ({"limit": True}, "limit must be a positive integer"),
        ({"offset": 1.5}, "offset must be a non-negative integer"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ToolError) as caught:
        TABLE.parse(arguments)
    assert str(caught.value).startswith(message)
