"""Merge requests on GitLab."""

import re
from typing import Any

from lorenz.remote.api_paths import GITLAB_API_PATH
from lorenz.sdk import Forge, ForgeProvider, ForgeSettings, OptionError

_PROJECT = re.compile(r"\w[\w.+-]*(/[\w.+-]*\w[\w.+-]*)+", re.ASCII)


class GitLabProvider(ForgeProvider):
    token_variable = "GITLAB_TOKEN"
    public_site = "https://gitlab.com"

    def endpoint_of(self, site: str) -> str:
        return site.rstrip("/") + GITLAB_API_PATH

    def configure(self, settings: ForgeSettings) -> dict[str, Any]:
        if not _PROJECT.fullmatch(settings.repo):
            raise OptionError("repo", "forge.repo must be the project's path, such as group/subgroup/name")
        if not settings.endpoint.endswith(GITLAB_API_PATH):  # Git and GraphQL are found beside it.
            raise OptionError(
                "endpoint", f"forge.endpoint must end in {GITLAB_API_PATH}, as in https://gitlab.com{GITLAB_API_PATH}"
            )
        return settings.options

    def connect(self, settings: ForgeSettings) -> Forge:
        from lorenz.forges.gitlab.client import GitLab

        return GitLab(settings)


provider = GitLabProvider()
