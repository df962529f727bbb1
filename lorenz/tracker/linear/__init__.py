"""Linear, over its GraphQL API."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from lorenz.model.json_values import Json
from lorenz.sdk import Tool, ToolPack, TrackerClient, TrackerProvider, TrackerSettings
from lorenz.tracker.linear.starter import STARTER
from lorenz.tracker.pack_scope import read_scope
from lorenz.tracker.tools import in_scope, present
from lorenz.workflow import provider_keys
from lorenz.workflow.option_faults import OptionFaults
from lorenz.workflow.provider_keys import BuiltIn, variable_of
from lorenz.workflow.values import unique_texts

ENDPOINT = "https://api.linear.app/graphql"
APP_SCOPES = ["read", "write", "app:assignable"]


class LinearProvider(TrackerProvider, BuiltIn):
    schema = provider_keys.LINEAR
    default_endpoint = ENDPOINT
    starter = STARTER

    def configure(self, settings: TrackerSettings, environ: Mapping[str, str]) -> Json:
        options, faults = settings.options, OptionFaults("tracker")
        app, variable = _read_app(options, faults), variable_of(self.schema, "api_key")
        faults.require("api_key", app or settings.api_key, f". Export {variable}, or set api_key.")
        faults.check_url("endpoint", settings.endpoint)
        selectors = {
            "project_slug": _slug(options["project_slug"] or ""),
            "project_slugs": list(map(_slug, unique_texts(options["project_slugs"]))),
            "project_labels": unique_texts(options["project_labels"]),
        }
        given = {key: value for key, value in selectors.items() if value}
        keys = "tracker.project_slug, tracker.project_slugs, {} tracker.project_labels"
        if not given:
            blank = next((key for key in selectors if options[key] not in (None, ())), "project_slugs")
            faults.add(blank, f"{keys.format('or')} is required")
        elif len(given) > 1:
            faults.add(list(given)[-1], f"{keys.format('and')} are mutually exclusive")
        faults.raise_any()
        return given | app

    def board_url(self, settings: TrackerSettings) -> str | None:
        slug = settings.options.get("project_slug")
        return slug and f"https://linear.app/project/{quote(slug, safe='')}/issues"

    def connect(self, settings: TrackerSettings) -> TrackerClient:
        from lorenz.tracker.linear.client import LinearClient

        return LinearClient(settings)


class LinearPack(ToolPack, BuiltIn):
    schema = provider_keys.LINEAR_PACK
    skills = (Path(__file__).with_name("lorenz-linear"),)

    def configure(self, options: Json, tracker: TrackerSettings, environ: Mapping[str, str]) -> Json:
        faults = OptionFaults("tools.linear")
        faults.check_url("endpoint", options["endpoint"])
        scope = read_scope(options, faults, has_issues=tracker.provider == "linear")
        faults.raise_any()
        return present(api_key=options["api_key"] or None, endpoint=options["endpoint"] or None) | {"scope": scope}

    def tools(self, options: Json, tracker: TrackerSettings, client: TrackerClient) -> Sequence[Tool]:
        from lorenz.tracker.linear.tools import LinearTools

        trackers_endpoint = tracker.endpoint if tracker.provider == "linear" else None
        endpoint = options.get("endpoint") or trackers_endpoint or ENDPOINT
        tools = LinearTools(endpoint, options.get("api_key"), tracker, options.get("scope"))
        return in_scope(tools.tools(), options, client)


def _read_app(options: Json, faults: OptionFaults) -> Json:
    """The OAuth application's options, if any.

    Giving only some is an error: to fall back on LINEAR_API_KEY would run a person's issues.
    """
    if options["client_id"] is None and not (options["client_secret"] or options["scopes"]):
        return {}
    app = {"client_id": options["client_id"], "client_secret": options["client_secret"]}
    for key, value in app.items():
        faults.require(key, value, " to sign in as an application. Set it, or export the variable that it names.")
    return app | {"scopes": unique_texts(options["scopes"]) or APP_SCOPES}


def _slug(text: str) -> str:
    """The slug, from a slug or a project's URL."""
    url = re.match(r"https?://.*?/project/(?:[^/?#]*-)?([^/?#]+)", text)
    return url[1] if url else text


provider, pack = LinearProvider(), LinearPack()
