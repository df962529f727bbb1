"""An agent's own GraphQL: whether it writes, and the signature on the comments that it posts. Pure."""

import json
import re
import textwrap
from collections.abc import Iterator
from typing import Any

from lorenz.sdk import ToolError
from lorenz.tracker.remote.signature import sign

# Comments and strings are whole tokens, so that nothing inside one is taken for syntax.
_TOKEN = re.compile(r'#[^\r\n]*+|"""(?:\\"""|(?!""").)*+"""|"(?:\\.|[^"\\])*+"?|\$?\w++|[^\s,]', re.S)
_COMMENT_FIELDS = {"commentCreate": "body", "commentUpdate": "body", "attachmentCreate": "commentBody"}


def is_mutation(query: str) -> bool:
    return any(token[0] == "mutation" for token in _TOKEN.finditer(query))


def with_signed_comments(query: str, variables: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    variables, literals = dict(variables), []
    for mutation, arguments in _comment_mutations(query):
        field, is_signed = _COMMENT_FIELDS[mutation], False
        for key, colon, token in zip(arguments, arguments[1:], arguments[2:], strict=False):
            name = token[0][1:] if token[0].startswith("$") else ""
            value = variables.get(name)
            if colon[0] != ":":
                continue
            if key[0] == "input" and isinstance(value, dict) and isinstance(value.get(field), str):
                variables[name], is_signed = value | {field: sign(value[field])}, True
            elif key[0] == field and isinstance(value, str):
                variables[name], is_signed = sign(value), True
            elif key[0] == field and (text := _string(token[0])) is not None:
                literals.append((token, json.dumps(sign(text), ensure_ascii=False)))
                is_signed = True
        if mutation == "commentCreate" and not is_signed:
            raise ToolError(
                "commentCreate needs Markdown in `body`, as a string or in `variables`; or use linear_comment"
            )
    for token, literal in reversed(literals):
        query = query[: token.start()] + literal + query[token.end() :]
    return query, variables


def _comment_mutations(query: str) -> Iterator[tuple[str, list[re.Match[str]]]]:
    """Each one's name, and the tokens between its parentheses."""
    before = ["", ""]
    name, arguments = "", list[re.Match[str]]()
    for token in _TOKEN.finditer(query):
        if token[0].startswith("#"):
            continue
        if token[0] == "(":
            name, arguments = "" if before[0] in ("mutation", "query") else before[1], []
        elif token[0] == ")" and name in _COMMENT_FIELDS:
            yield name, arguments
        else:
            arguments.append(token)
        before = [before[1], token[0]]


def _string(token: str) -> str | None:
    if token.startswith('"""'):
        first, _, rest = token[3:-3].replace('\\"""', '"""').replace("\r\n", "\n").partition("\n")
        return f"{first}\n{textwrap.dedent(rest)}".strip("\n")
    try:
        return json.loads(token, strict=False) if token.startswith('"') else None
    except ValueError:
        return None
