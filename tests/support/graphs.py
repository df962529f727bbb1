"""Answers a GraphQL query from a stand-in's dicts and functions.

With the vendor's schema, the query is validated, and the types of the variables and of the reply are checked too.
Without it, the query alone gives the reply its shape.
"""

from functools import cache

import graphql
from graphql.utilities import value_from_ast_untyped

from tests.support import specs


@cache
def schema(name):
    return graphql.build_schema(specs.read(name), assume_valid=True, no_location=True)


@cache
def parse(name, query):
    """A query that the schema in the file `name` refuses is an AssertionError."""
    document = graphql.parse(query)
    if specs.FOLDER:
        assert not (problems := graphql.validate(schema(name), document)), problems
    return document


def execute(name, query, variables, root, resolve):
    """`resolve(value, arguments)` gives a field's result from what its parent dict holds for it."""
    document = parse(name, query)
    if not specs.FOLDER:
        return _Untyped(document, variables or {}, resolve).execute(root)

    def resolve_field(parent, info, **arguments):
        return resolve(parent.get(info.field_name), arguments)

    return graphql.execute_sync(schema(name), document, root, variable_values=variables, field_resolver=resolve_field)


class _Untyped:
    def __init__(self, document, variables, resolve):
        (self._operation,) = (each for each in document.definitions if each.kind == "operation_definition")
        self._fragments = {each.name.value: each for each in document.definitions if each is not self._operation}
        self._variables, self._resolve, self._errors = variables, resolve, []

    def execute(self, root):
        data = self._select(root, self._operation, [])
        return graphql.ExecutionResult(data, self._errors or None)

    def _select(self, value, node, path):
        if value is None or not node.selection_set:
            return value
        if isinstance(value, list | tuple):
            return [self._select(item, node, [*path, index]) for index, item in enumerate(value)]
        fields = {(field.alias or field.name).value: field for field in self._fields(value, node)}
        return {key: self._field(value, field, [*path, key]) for key, field in fields.items()}

    def _fields(self, parent, node):
        """With those of each fragment that is for the parent's `__typename`. A dict without one takes them all."""
        for child in node.selection_set.selections:
            if child.kind == "field":
                yield child
                continue
            fragment = self._fragments[child.name.value] if child.kind == "fragment_spread" else child
            if parent.get("__typename") in (None, fragment.type_condition.name.value):
                yield from self._fields(parent, fragment)

    def _field(self, parent, field, path):
        given = {each.name.value: value_from_ast_untyped(each.value, self._variables) for each in field.arguments or ()}
        arguments = {name: value for name, value in given.items() if value is not graphql.Undefined}
        try:
            value = self._resolve(parent.get(field.name.value), arguments)
        except Exception as error:
            self._errors.append(graphql.located_error(error, field, path))
            return None
        return self._select(value, field, path)
