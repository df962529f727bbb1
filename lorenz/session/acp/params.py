"""The parameters of the requests that open a session and prompt it. Pure."""

from collections.abc import Sequence
from typing import Any

from lorenz.hosts.workspace import LORENZ_FOLDER
from lorenz.model.bridges import SKILL_FOLDERS, Family
from lorenz.model.json_values import Json, dig
from lorenz.session.acp import claude
from lorenz.session.acp.run_settings import RunSettings
from lorenz.session.agents import Image, McpServer


def for_session(family: Family | None, cwd: str, mcp: McpServer, run: RunSettings) -> Json:
    """`mcp` has the address at which the agent's machine reaches it."""
    authorization = claude.AUTHORIZATION if family == "claude" else f"Bearer {mcp.token}"
    headers = [{"name": "Authorization", "value": authorization}]
    params: Json = {"cwd": cwd, "mcpServers": [{"type": "http", "name": mcp.name, "url": mcp.url, "headers": headers}]}
    folders = [LORENZ_FOLDER] if run.has_skills and family in SKILL_FOLDERS else []
    if run.is_checkout and family == "codex":  # Its sandbox keeps .git read-only unless it is named.
        folders.append(".git")
    return params | ({"additionalDirectories": [f"{cwd}/{name}" for name in folders]} if folders else {})


def text_blocks(family: Family | None, text: str, run: RunSettings) -> list[Json]:
    texts = claude.prompt_blocks(text, run.template) if family == "claude" else [text]
    return [{"type": "text", "text": each} for each in texts]


def image_blocks(greeting: Any, images: Sequence[Image]) -> list[Json]:
    """They go before the text, since Claude reads a slash command only in the last block."""
    if dig(greeting, "agentCapabilities", "promptCapabilities", "image") is not True:
        return []
    return [{"type": "image", "mimeType": image.media_type, "data": image.base64} for image in images]


def takes_http_tools(greeting: Any) -> bool:
    return dig(greeting, "agentCapabilities", "mcpCapabilities", "http") is True
