"""The attachments in the output of mcp-atlassian's `jira_download_attachments`. Pure."""

from base64 import b64decode
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import orjson

from lorenz.model.json_values import Json, first_text
from lorenz.sdk import TrackerError


def content_of(attachment: Json, parts: Sequence[Any]) -> bytes:
    """The output has no ids, so the size tells apart files of one name."""
    name = attachment["filename"]
    named = {b64decode(encoded) for found, encoded in _files(parts) if name in (found, unquote(found))}
    match [content for content in named if len(content) == attachment.get("size", len(content))]:
        case [content]:
            return content
        case []:
            raise TrackerError(f"the MCP server did not give the attachment {name}. Its log says why.")
    raise TrackerError(f"the MCP server can't tell apart the attachments named {name}. Rename one of them.")


def _files(parts: Sequence[Any]) -> Iterator[tuple[str, str]]:
    """Each one's name, and its content in Base64. An image is a resource, and any other file is JSON in a text."""
    for part in parts:
        if blob := first_text(part, "resource.blob"):
            yield (first_text(part, "resource.uri") or "").rpartition("/")[2], blob
        with suppress(orjson.JSONDecodeError):
            file = orjson.loads(first_text(part, "text") or "")
            if name := first_text(file, "filename"):
                yield name, first_text(file, "content") or ""
