"""GitHub Issues."""

from pathlib import Path

from lorenz.model.json_values import Json
from lorenz.remote.github_settings import api_of, app_problems
from lorenz.sdk import TrackerClient, TrackerSettings
from lorenz.tracker.github.starter import STARTER
from lorenz.tracker.repository.provider import RepositoryPack, RepositoryProvider
from lorenz.tracker.repository.service import GITHUB
from lorenz.workflow import provider_keys
from lorenz.workflow.option_faults import OptionFaults


class GitHubProvider(RepositoryProvider):
    default_endpoint = "https://api.github.com"
    starter = STARTER

    def read_access(self, settings: TrackerSettings, faults: OptionFaults) -> Json:
        app = {key: value for key in provider_keys.GITHUB_APP.keys if (value := settings.options[key]) is not None}
        if not app:
            return super().read_access(settings, faults)
        for key, problem in app_problems(app, "tracker").items():
            faults.add(key, problem)
        if (settings.assignee or "").strip().removeprefix("@").lower() == "me":
            faults.add("assignee", "tracker.assignee can't be me, since a GitHub App is no user. Give a login")
        return app

    def endpoint_of(self, site: str) -> str:
        return api_of(site)

    def board_url(self, settings: TrackerSettings) -> str | None:
        is_public_host = settings.endpoint == self.default_endpoint
        return f"https://github.com/{settings.options['repo']}/issues" if is_public_host else None

    def connect(self, settings: TrackerSettings) -> TrackerClient:
        from lorenz.tracker.github.client import GitHubClient

        return GitHubClient(settings)


provider, pack = GitHubProvider(GITHUB), RepositoryPack(GITHUB, Path(__file__).with_name("lorenz-github"))
