"""The file methods that a local agent may call, confined to its workspace."""

import os
from pathlib import Path
from typing import Any

from lorenz.model.json_values import Json, dig, text_at
from lorenz.session.acp.connection import INTERNAL_ERROR, INVALID_PARAMS, NOT_FOUND, RpcError
from lorenz.session.acp.wire import MAX_LINE_BYTES

# Qwen Code reads its own skills and saved outputs by itself, but only after it has got this error.
OUTSIDE = {"errorKind": "path_outside_workspace"}


def read_text_file(workspace: str, params: Any) -> Json:
    path = _confined(workspace, params)
    try:
        if path.stat().st_size > MAX_LINE_BYTES:
            raise RpcError(INVALID_PARAMS, f"acp_fs_file_too_large: {path} is over {MAX_LINE_BYTES >> 20} MiB")
        content = path.read_bytes()
    except OSError as error:
        raise _refusal(error) from error
    line, limit = dig(params, "line"), dig(params, "limit")
    if isinstance(line, int) or isinstance(limit, int):
        lines = content.splitlines(keepends=True)[max(line - 1, 0) if isinstance(line, int) else 0 :]
        content = b"".join(lines[: max(limit, 0)] if isinstance(limit, int) else lines)
    return {"content": content.decode(errors="replace")}


def write_text_file(workspace: str, params: Any) -> Json:
    path, content = _confined(workspace, params), dig(params, "content")
    if not isinstance(content, str):
        raise RpcError(INVALID_PARAMS, "content must be a string")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode())
    except OSError as error:
        raise _refusal(error) from error
    return {}


def _confined(workspace: str, params: Any) -> Path:
    asked = text_at(params, "path")
    if not os.path.isabs(asked) or "\0" in asked:
        raise RpcError(INVALID_PARAMS, "acp_fs_path_must_be_absolute")
    path = Path(os.path.realpath(asked))
    if not path.is_relative_to(os.path.realpath(workspace)):
        raise RpcError(INVALID_PARAMS, "acp_fs_path_outside_workspace", OUTSIDE)
    if os.path.exists(path) and not os.path.isfile(path):  # A pipe would block us for ever.
        raise RpcError(INVALID_PARAMS, f"acp_fs_not_a_file: {path}")
    return path


def _refusal(error: OSError) -> RpcError:
    if isinstance(error, FileNotFoundError):
        return RpcError(NOT_FOUND, f"Resource not found: {error.filename}")
    return RpcError(INTERNAL_ERROR, str(error))
