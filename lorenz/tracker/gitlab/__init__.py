"""GitLab's issues."""

import re
from pathlib import Path

from lorenz.remote.api_paths import GITLAB_API_PATH, site_of
from lorenz.sdk import TrackerClient, TrackerSettings
from lorenz.tracker.gitlab.starter import STARTER
from lorenz.tracker.repository.provider import ADDRESS, RepositoryPack, RepositoryProvider
from lorenz.tracker.repository.service import GITLAB
from lorenz.workflow.option_faults import OptionFaults


class GitLabProvider(RepositoryProvider):
    default_endpoint = f"https://gitlab.com{GITLAB_API_PATH}"
    starter = STARTER
    repo_pattern = re.compile(rf"{ADDRESS}(\w[\w.+-]*(?:/[.+-]*\w[\w.+-]*?)+?)(?:\.git)?(?:/|/-/.*)?", re.ASCII)
    repo_form = "group/name"

    def endpoint_of(self, site: str) -> str:
        return site + GITLAB_API_PATH

    def check_endpoint(self, endpoint: str, faults: OptionFaults) -> None:
        if not endpoint.rstrip("/").endswith(GITLAB_API_PATH):  # GraphQL and the issues' pages are found beside it.
            faults.add("endpoint", f"tracker.endpoint must end in {GITLAB_API_PATH}, as in {self.default_endpoint}")

    def board_url(self, settings: TrackerSettings) -> str | None:
        return f"{site_of(settings.endpoint, GITLAB_API_PATH)}/{settings.options['repo']}/-/issues"

    def connect(self, settings: TrackerSettings) -> TrackerClient:
        from lorenz.tracker.gitlab.client import GitLabClient

        return GitLabClient(settings)


provider, pack = GitLabProvider(GITLAB), RepositoryPack(GITLAB, Path(__file__).with_name("lorenz-gitlab"))
