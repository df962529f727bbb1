"""Where only the agent's own sandbox protects the user: which requests would get past it."""

import os
from typing import Any

from lorenz.model.bridges import Family
from lorenz.model.json_values import dig, objects_at, text_at

CHANGES = ("edit", "delete", "move")


def breach(call: Any, family: Family | None, workspace: str) -> str | None:
    """Why a person must decide on this tool call, if one must."""
    kind = text_at(call, "kind")
    if kind in CHANGES:
        parts = (*objects_at(call, "locations"), *objects_at(call, "content"))
        paths = [*(text_at(part, "path") for part in parts), text_at(call, "rawInput", "file_path")]
        top = os.path.realpath(workspace)
        for path in filter(None, paths):
            if "\0" in path or os.path.commonpath([top, os.path.realpath(os.path.join(top, path))]) != top:
                return f"sandbox: it changes {path}, outside the workspace"
        if any(paths):
            return None
    # Codex asks about nothing else, but for the tools of MCP servers.
    is_codex_leaving = family == "codex" and not dig(call, "rawInput", "server")
    if is_codex_leaving or dig(call, "rawInput", "dangerouslyDisableSandbox"):
        return "sandbox: it leaves the agent's own sandbox"
    return None
