"""GitHub Issues."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from lorenz.remote.loose import Json
from lorenz.sdk import OptionError, Tool, ToolPack, TrackerClient, TrackerProvider, TrackerSettings
from lorenz.tracker.github.starter import STARTER
from lorenz.tracker.options import Options
from lorenz.tracker.tools import in_scope

# `owner/name`, or the address that a browser or `git remote` shows.
REPO = re.compile(r"(?:https?://[^/]+/|git@[^:]+:)?([\w-]+/(?!\.+(?:git)?/?$)[\w.-]+?)(?:\.git)?/?", re.ASCII)


class GitHubProvider(TrackerProvider):
    option_keys = ("repo", "label")
    fallback_env = {"api_key": "GITHUB_TOKEN", "repo": "GITHUB_REPO"}
    default_endpoint = "https://api.github.com"
    starter = STARTER

    def configure(self, settings: TrackerSettings, environ: Mapping[str, str]) -> Json:
        options = Options(settings.options, environ)
        repo, label = options.text("repo"), options.text("label") or "agent"
        options.require("repo", repo, ". Write it as owner/name.")
        options.require("api_key", settings.api_key, ". Set it, or export GITHUB_TOKEN.")
        options.url("endpoint", settings.endpoint)
        if not (found := REPO.fullmatch(repo or "")):
            options.fail("repo", "tracker.repo must be owner/name")
        if "," in label:
            options.fail("label", "tracker.label must not hold a comma, which GitHub reads as a list of labels")
        return options.finish({"repo": found and found[1], "label": label})

    def board_url(self, settings: TrackerSettings) -> str | None:
        is_public_host = settings.endpoint == self.default_endpoint
        return f"https://github.com/{settings.options['repo']}/issues" if is_public_host else None

    def connect(self, settings: TrackerSettings) -> TrackerClient:
        from lorenz.tracker.github.client import GitHubClient

        return GitHubClient(settings)


class GitHubPack(ToolPack):
    option_keys = ("scope",)
    skills = (Path(__file__).with_name("lorenz-github"),)

    def configure(self, options: Json, tracker: TrackerSettings, environ: Mapping[str, str]) -> Json:
        if tracker.provider != "github":
            raise OptionError("github", "tools.github needs a github tracker, whose repository and token it uses")
        given = Options(options, environ, "tools.github")
        return given.finish({"scope": given.scope()})

    def tools(self, options: Json, tracker: TrackerSettings, client: TrackerClient) -> Sequence[Tool]:
        from lorenz.tracker.github.tools import GitHubTools

        return in_scope(GitHubTools(client).tools(), options, client)


provider, pack = GitHubProvider(), GitHubPack()
