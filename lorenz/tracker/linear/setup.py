"""The options and starter of `linear`, and its pack's options. Only the Tracker pays for importing an HTTP client."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from lorenz.sdk import Starter, Tool, ToolPack, TrackerClient, TrackerProvider, TrackerSettings
from lorenz.tracker.remote.options import Options
from lorenz.tracker.remote.scope import in_scope, read_scope
from lorenz.workflow.values import VARIABLE

ENDPOINT = "https://api.linear.app/graphql"
SETTINGS = """\
api_key: $LINEAR_API_KEY
project_slugs: [your-project-slug]  # The letters and digits that end the project's name in its URL, or the URL.
assignee: me  # Only issues assigned to the key's owner. Without this line, every issue of the project.
# Agents hand an issue back as In Review, which keeps its workspace. A terminal state deletes the workspace.
active_states: [Todo, In Progress]
terminal_states: [Done, Canceled, Duplicate]
"""
INSTRUCTIONS = """\
1. Call `linear_read_issue` with issueId `{{ issue.identifier }}`: its comments may hold a review of earlier work.
2. Move the issue to `In Progress` with `linear_update_status`.
3. Do the work, and check that it is right.
4. With `linear_comment`, say what you did and how you checked it, or what stopped you.
5. Move the issue to `In Review`, even if you are stuck. Only a person moves it to `Done`.
"""
NEXT_STEPS = """\
Make a personal API key in Linear's settings, under Security & access, and export it as LINEAR_API_KEY.
Fill in project_slugs, and see that the project's team has the state In Review.
"""


class LinearProvider(TrackerProvider):
    option_keys = ("project_slug", "project_slugs", "project_labels")
    fallback_env = {"api_key": "LINEAR_API_KEY", "assignee": "LINEAR_ASSIGNEE"}
    default_endpoint = ENDPOINT
    starter = Starter(settings=SETTINGS, instructions=INSTRUCTIONS, next_steps=NEXT_STEPS)

    def configure(self, settings: TrackerSettings, environ: Mapping[str, str]) -> dict[str, Any]:
        options = Options(settings.options)
        options.require("api_key", settings.api_key, "Export LINEAR_API_KEY, or set api_key.")
        options.url("endpoint", settings.endpoint)
        selectors = {
            "project_slug": _slug(options.text("project_slug") or "", environ),
            "project_slugs": [slug for text in options.texts("project_slugs") if (slug := _slug(text, environ))],
            "project_labels": options.texts("project_labels"),
        }
        given = {key: value for key, value in selectors.items() if value}
        keys = "tracker.project_slug, tracker.project_slugs, {} tracker.project_labels"
        if not given:
            options.fail(next(iter(settings.options), "project_slugs"), f"{keys.format('or')} is required")
        elif len(given) > 1:
            options.fail(list(given)[-1], f"{keys.format('and')} are mutually exclusive")
        options.finish()
        return given

    def board_url(self, settings: TrackerSettings) -> str | None:
        slug = settings.options.get("project_slug")
        return slug and f"https://linear.app/project/{quote(slug, safe='')}/issues"

    def connect(self, settings: TrackerSettings) -> TrackerClient:
        from lorenz.tracker.linear.client import LinearClient

        return LinearClient(settings)


class LinearPack(ToolPack):
    option_keys = ("api_key", "endpoint", "scope")
    skills = (Path(__file__).with_name("lorenz-linear"),)

    def configure(
        self, options: dict[str, Any], tracker: TrackerSettings, environ: Mapping[str, str]
    ) -> dict[str, Any]:
        given = Options(options, "tools.linear")
        checked = {key: value for key in ("api_key", "endpoint") if (value := given.text(key))}
        given.url("endpoint", checked.get("endpoint"))
        checked |= read_scope(given, "linear", tracker.provider == "linear")
        given.finish()
        return checked

    def tools(self, options: dict[str, Any], tracker: TrackerSettings, client: TrackerClient) -> Sequence[Tool]:
        from lorenz.tracker.linear.tools import LinearTools

        # Another tracker's credential must never go to Linear.
        inherited = {"api_key": tracker.api_key, "endpoint": tracker.endpoint} if tracker.provider == "linear" else {}
        access = inherited | options
        return in_scope(LinearTools(access.get("endpoint") or ENDPOINT, access.get("api_key")).tools(), options, client)


def _slug(text: str, environ: Mapping[str, str]) -> str:
    """From a slug, a `$VAR` that holds one, or a project's URL."""
    if variable := VARIABLE.fullmatch(text):
        text = environ.get(variable[1], "").strip()
    url = re.match(r"https?://.*?/project/(?:[^/?#]*-)?([^/?#]+)", text)
    return url[1] if url else text
