"""Linear, over its GraphQL API."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from lorenz.model.json_values import Json
from lorenz.sdk import Tool, ToolPack, TrackerClient, TrackerProvider, TrackerSettings
from lorenz.tracker.linear.starter import STARTER
from lorenz.tracker.options import Options
from lorenz.tracker.tools import in_scope, present

ENDPOINT = "https://api.linear.app/graphql"
APP_SCOPES = ["read", "write", "app:assignable"]


class LinearProvider(TrackerProvider):
    option_keys = ("project_slug", "project_slugs", "project_labels", "client_id", "client_secret", "scopes")
    secret_keys = ("client_secret",)
    fallback_env = {"api_key": "LINEAR_API_KEY", "assignee": "LINEAR_ASSIGNEE"}
    default_endpoint = ENDPOINT
    starter = STARTER

    def configure(self, settings: TrackerSettings, environ: Mapping[str, str]) -> Json:
        options = Options(settings.options, environ)
        app = _read_app(options)
        options.require("api_key", app or settings.api_key, ". Export LINEAR_API_KEY, or set api_key.")
        options.url("endpoint", settings.endpoint)
        selectors = {
            "project_slug": _slug(options.resolved(options.text("project_slug"))),
            "project_slugs": [_slug(text) for text in map(options.resolved, options.texts("project_slugs")) if text],
            "project_labels": options.texts("project_labels"),
        }
        given = {key: value for key, value in selectors.items() if value}
        keys = "tracker.project_slug, tracker.project_slugs, {} tracker.project_labels"
        if not given:
            options.fail(
                next((key for key in settings.options if key in selectors), "project_slugs"),
                f"{keys.format('or')} is required",
            )
        elif len(given) > 1:
            options.fail(list(given)[-1], f"{keys.format('and')} are mutually exclusive")
        return options.finish(given | app)

    def board_url(self, settings: TrackerSettings) -> str | None:
        slug = settings.options.get("project_slug")
        return slug and f"https://linear.app/project/{quote(slug, safe='')}/issues"

    def connect(self, settings: TrackerSettings) -> TrackerClient:
        from lorenz.tracker.linear.client import LinearClient

        return LinearClient(settings)


class LinearPack(ToolPack):
    option_keys = ("api_key", "endpoint", "scope")
    skills = (Path(__file__).with_name("lorenz-linear"),)

    def configure(self, options: Json, tracker: TrackerSettings, environ: Mapping[str, str]) -> Json:
        given = Options(options, environ, "tools.linear")
        access = present(api_key=given.text("api_key"), endpoint=given.url("endpoint", given.text("endpoint")))
        return given.finish(access | {"scope": given.scope(tracker.provider == "linear")})

    def tools(self, options: Json, tracker: TrackerSettings, client: TrackerClient) -> Sequence[Tool]:
        from lorenz.tracker.linear.tools import LinearTools

        endpoint = options.get("endpoint") or (tracker.provider == "linear" and tracker.endpoint) or ENDPOINT
        tools = LinearTools(endpoint, options.get("api_key"), tracker, options.get("scope"))
        return in_scope(tools.tools(), options, client)


def _read_app(options: Options) -> Json:
    """Half of an application's keys is an error. To fall back on LINEAR_API_KEY would run a person's issues."""
    if not any(options.given.get(key) for key in ("client_id", "client_secret", "scopes")):
        return {}
    app = {"client_id": options.resolved(options.text("client_id")), "client_secret": options.text("client_secret")}
    for key, value in app.items():
        options.require(key, value, " to sign in as an application. Set it, or export the variable that it names.")
    return app | {"scopes": options.texts("scopes") or APP_SCOPES}


def _slug(text: str) -> str:
    """From a slug or a project's URL."""
    url = re.match(r"https?://.*?/project/(?:[^/?#]*-)?([^/?#]+)", text)
    return url[1] if url else text


provider, pack = LinearProvider(), LinearPack()
