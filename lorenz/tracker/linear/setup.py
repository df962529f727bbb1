"""The options of the `linear` tracker, and its starter."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from lorenz.sdk import Starter, TrackerClient, TrackerProvider, TrackerSettings
from lorenz.tracker.linear.api import ENDPOINT
from lorenz.tracker.linear.client import LinearClient
from lorenz.tracker.remote.options import Options
from lorenz.workflow.values import VARIABLE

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
        return LinearClient(settings)


def _slug(text: str, environ: Mapping[str, str]) -> str:
    """From a slug, a `$VAR` that holds one, or a project's URL."""
    if variable := VARIABLE.fullmatch(text):
        text = environ.get(variable[1], "").strip()
    url = re.match(r"https?://.*?/project/(?:[^/?#]*-)?([^/?#]+)", text)
    return url[1] if url else text
