"""The issues of Gitea and Forgejo."""

from pathlib import Path

from lorenz.remote.api_paths import GITEA_API_PATH, site_of
from lorenz.sdk import TrackerClient, TrackerSettings
from lorenz.tracker.gitea.starter import STARTER
from lorenz.tracker.repository.provider import RepositoryPack, RepositoryProvider
from lorenz.tracker.repository.service import GITEA
from lorenz.workflow.option_faults import OptionFaults


class GiteaProvider(RepositoryProvider):
    starter = STARTER

    def endpoint_of(self, site: str) -> str:
        return site + GITEA_API_PATH

    def check_endpoint(self, endpoint: str, faults: OptionFaults) -> None:
        faults.require("endpoint", endpoint, f". Write it as https://HOST{GITEA_API_PATH}.")
        if not endpoint.rstrip("/").endswith(GITEA_API_PATH):
            faults.add("endpoint", f"tracker.endpoint must end in {GITEA_API_PATH}, as in https://HOST{GITEA_API_PATH}")

    def board_url(self, settings: TrackerSettings) -> str | None:
        return f"{site_of(settings.endpoint, GITEA_API_PATH)}/{settings.options['repo']}/issues"

    def connect(self, settings: TrackerSettings) -> TrackerClient:
        from lorenz.tracker.gitea.client import GiteaClient

        return GiteaClient(settings)


provider, pack = GiteaProvider(GITEA), RepositoryPack(GITEA, Path(__file__).with_name("lorenz-gitea"))
