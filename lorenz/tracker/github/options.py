"""The options and starter of `github`."""

import re
from collections.abc import Mapping
from typing import Any

from lorenz.sdk import Starter, TrackerClient, TrackerProvider, TrackerSettings
from lorenz.tracker.github.client import GitHubClient
from lorenz.tracker.remote.options import Options

# `owner/name`, or the address that a browser or `git remote` shows.
REPO = re.compile(r"(?:https?://[^/]+/|git@[^:]+:)?([\w-]+/(?!\.+(?:git)?/?$)[\w.-]+?)(?:\.git)?/?", re.ASCII)


class GitHubProvider(TrackerProvider):
    option_keys = ("repo", "label")
    fallback_env = {"api_key": "GITHUB_TOKEN", "repo": "GITHUB_REPO"}
    default_endpoint = "https://api.github.com"
    starter = Starter(
        settings="""\
repo: $GITHUB_REPO  # owner/name
# Agents don't see this variable. If yours use `gh`, add `pass_env: [GITHUB_TOKEN]` under agents.<kind>.
api_key: $GITHUB_TOKEN
label: agent  # Only issues with this label count.
# An open issue is in the first of these states, until a label such as `status:In Progress` says otherwise.
active_states: [Todo, In Progress]
terminal_states: [Done, Cancelled]
""",
        instructions="""\
Move {{ issue.identifier }} to "In Progress" with `github_update_status` when you begin.
Report in one comment: write it with `github_comment`, and keep it current with `github_update_comment`.
When the work is finished and checked, move the issue to "Done", which closes it.
""",
        next_steps=(
            "Create a token that may read and write the repository's issues, at "
            "https://github.com/settings/personal-access-tokens. Export it as GITHUB_TOKEN, and owner/name as "
            "GITHUB_REPO. Then give an issue the label `agent`. GITHUB_TOKEN is withheld from agents, so `gh` can't "
            "use it unless agents.<kind>.pass_env names it."
        ),
    )

    def configure(self, settings: TrackerSettings, environ: Mapping[str, str]) -> dict[str, Any]:
        options = Options(settings.options)
        repo, label = options.text("repo"), options.text("label") or "agent"
        options.require("repo", repo, "Write it as owner/name.")
        options.require("api_key", settings.api_key, "Set it, or export GITHUB_TOKEN.")
        options.url("endpoint", settings.endpoint)
        if not (found := REPO.fullmatch(repo or "")):
            options.fail("repo", "tracker.repo must be owner/name")
        if "," in label:
            options.fail("label", "tracker.label must not hold a comma, which GitHub reads as a list of labels")
        options.finish()
        return {"repo": found and found[1], "label": label}

    def board_url(self, settings: TrackerSettings) -> str | None:
        is_public_host = settings.endpoint == self.default_endpoint
        return f"https://github.com/{settings.options['repo']}/issues" if is_public_host else None

    def connect(self, settings: TrackerSettings) -> TrackerClient:
        from lorenz.tracker.github.api import Api  # Only the Tracker pays for importing an HTTP client.

        return GitHubClient(settings, Api(settings))
