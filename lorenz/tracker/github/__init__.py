"""GitHub Issues."""

from pathlib import Path

from lorenz.sdk import TrackerClient, TrackerSettings
from lorenz.tracker.github.starter import STARTER
from lorenz.tracker.repository.provider import RepositoryPack, RepositoryProvider
from lorenz.tracker.repository.service import Service

GITHUB = Service("GitHub", "GH")


class GitHubProvider(RepositoryProvider):
    default_endpoint = "https://api.github.com"
    starter = STARTER

    def board_url(self, settings: TrackerSettings) -> str | None:
        is_public_host = settings.endpoint == self.default_endpoint
        return f"https://github.com/{settings.options['repo']}/issues" if is_public_host else None

    def connect(self, settings: TrackerSettings) -> TrackerClient:
        from lorenz.tracker.github.client import GitHubClient

        return GitHubClient(settings)


provider, pack = GitHubProvider(GITHUB), RepositoryPack(GITHUB, Path(__file__).with_name("lorenz-github"))
