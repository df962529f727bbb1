"""An agent's own GraphQL: the mutations in it, and what Lorenz adds to it before it is sent. Pure."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import graphql
from graphql.language import ast

from lorenz.model.json_values import Json, first_value
from lorenz.remote.signature import sign
from lorenz.sdk import ToolCall, ToolError

MAX_TOKENS = 20_000
COMMENT_FIELDS = {"commentCreate": "body", "commentUpdate": "body", "attachmentCreate": "commentBody"}
NEW_ISSUE = "lorenzNewIssue"  # The alias under which Lorenz selects a new issue, whatever the agent selects.

Splice = tuple[int, int, str]  # The start and end of a part of the query, and the text that replaces it.


@dataclass(frozen=True)
class Mutation:
    name: str
    arguments: Json  # With the variables filled in.
    node: ast.FieldNode


@dataclass(frozen=True)
class Operation:
    query: str
    variables: Json
    mutations: tuple[Mutation, ...]  # A read has none.


def read_operation(call: ToolCall) -> Operation:
    query, variables = call.arguments.get("query"), call.arguments.get("variables")
    if not isinstance(query, str) or not query.strip():
        raise ToolError("`linear_graphql` requires a non-empty `query` string.")
    if not isinstance(variables, dict | None):
        raise ToolError("`linear_graphql.variables` must be a JSON object when provided.")
    try:
        return Operation(query, variables or {}, _mutations(query, variables or {}))
    except graphql.GraphQLSyntaxError as error:
        raise ToolError(f"`query` can't be read. {error.message}", locations=error.formatted.get("locations")) from None
    except RecursionError:
        raise ToolError("`query` is nested too deeply.") from None


def to_send(operation: Operation) -> Json:
    """The request's body, in which each comment is signed and a new issue's names are asked for."""
    query, variables = operation.query, dict(operation.variables)
    splices: list[Splice] = []
    for mutation in operation.mutations:
        if mutation.name in COMMENT_FIELDS:
            splices += _sign(mutation, variables)
        elif mutation.name == "issueCreate" and (selected := mutation.node.selection_set) and selected.loc:
            inside = selected.loc.start + 1
            splices.append((inside, inside, f" {NEW_ISSUE}: issue {{ id identifier }} "))
    for start, end, text in sorted(splices, reverse=True):
        query = query[:start] + text + query[end:]
    return {"query": query, "variables": variables}


def take_new_issue(body: Any, creation: Mutation) -> Any:
    """Remove what `to_send` asked for from Linear's reply, and return it."""
    payload = first_value(body, f"data.{(creation.node.alias or creation.node.name).value}")
    return payload.pop(NEW_ISSUE, None) if isinstance(payload, dict) else None


def _mutations(query: str, variables: Json) -> tuple[Mutation, ...]:
    definitions = graphql.parse(query, max_tokens=MAX_TOKENS).definitions
    operations = [node for node in definitions if isinstance(node, ast.OperationDefinitionNode)]
    if len(operations) != 1:
        raise ToolError(f"`query` must hold one operation, and holds {len(operations)}. Send each in its own call.")
    (operation,) = operations
    if operation.operation != ast.OperationType.MUTATION:
        return ()
    fragments = {node.name.value: node for node in definitions if isinstance(node, ast.FragmentDefinitionNode)}
    defaults = {
        node.variable.name.value: graphql.value_from_ast_untyped(node.default_value)
        for node in operation.variable_definitions or ()
        if node.default_value
    }
    return tuple(
        Mutation(field.name.value, _arguments(field, defaults | variables), field)
        for field in _fields(operation.selection_set, fragments)
    )


def _fields(selected: ast.SelectionSetNode, unused: dict[str, ast.FragmentDefinitionNode]) -> Iterator[ast.FieldNode]:
    """As in GraphQL itself, a fragment counts once however often it is spread."""
    for node in selected.selections:
        if node.directives:
            raise ToolError("Lorenz can't tell whether a mutation with a directive would run. Leave the directive out.")
        if isinstance(node, ast.FieldNode) and node.name.value != "__typename":
            yield node
        elif isinstance(node, ast.InlineFragmentNode):
            yield from _fields(node.selection_set, unused)
        elif isinstance(node, ast.FragmentSpreadNode) and (fragment := unused.pop(node.name.value, None)):
            yield from _fields(fragment.selection_set, unused)


def _arguments(field: ast.FieldNode, variables: Json) -> Json:
    """A variable that has no value gives `graphql.Undefined`, which is false."""
    return {node.name.value: graphql.value_from_ast_untyped(node.value, variables) for node in field.arguments or ()}


def _sign(mutation: Mutation, variables: Json) -> list[Splice]:
    """A text in `variables` is signed in place. One in the query needs a splice."""
    field = COMMENT_FIELDS[mutation.name]
    text = first_value(mutation.arguments, f"input.{field}")
    if not isinstance(text, str):
        if mutation.name == "commentCreate":
            raise ToolError(
                "commentCreate needs Markdown in `body`, as a string or in `variables`; or use linear_comment"
            )
        return []
    given = {node.name.value: node.value for node in mutation.node.arguments or ()}["input"]
    if isinstance(given, ast.VariableNode):
        variables[given.name.value] = mutation.arguments["input"] | {field: sign(text)}
        return []
    assert isinstance(given, ast.ObjectValueNode)
    value = {node.name.value: node.value for node in given.fields}[field]
    if isinstance(value, ast.VariableNode):
        variables[value.name.value] = sign(text)
        return []
    assert value.loc
    return [(value.loc.start, value.loc.end, json.dumps(sign(text), ensure_ascii=False))]
