"""Reading goose's permission requests, which all have the kind `other`. Pure."""

from lorenz.model.json_values import Json, text_at

KINDS = {"shell": "execute", "write": "edit", "edit": "edit", "tree": "read", "analyze": "read"}
UNSEEN = "approvals: goose's sub-agents never ask, so no rule would see what one does"


def described(call: Json) -> Json:
    """The tool call, with the kind and the file that another agent would have given."""
    kind, path = KINDS.get(_tool(call)), text_at(call, "rawInput", "path")
    return call | ({"kind": kind} if kind else {}) | ({"locations": [{"path": path}]} if kind and path else {})


def starts_a_subagent(call: Json) -> bool:
    return _tool(call) == "delegate"


def _tool(call: Json) -> str:
    return text_at(call, "title").partition(" · ")[0]
