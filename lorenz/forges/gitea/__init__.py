"""Pull requests on Gitea or Forgejo."""

import re
from typing import Any

from lorenz.remote.api_paths import GITEA_API_PATH
from lorenz.sdk import Forge, ForgeProvider, ForgeSettings, OptionError

_REPO = re.compile(r"\w[\w.-]*/(?!\.+$)[\w.-]+", re.ASCII)


class GiteaProvider(ForgeProvider):
    token_variable = "GITEA_TOKEN"

    def endpoint_of(self, site: str) -> str:
        return site.rstrip("/") + GITEA_API_PATH

    def configure(self, settings: ForgeSettings) -> dict[str, Any]:
        problems = {}
        if not settings.api_key:
            problems["api_key"] = "is required. Set it, or export GITEA_TOKEN."
        if not _REPO.fullmatch(settings.repo):
            problems["repo"] = "must be owner/name. If the site is below a path, set forge.repo and forge.endpoint."
        if not settings.endpoint.endswith(GITEA_API_PATH):  # Git is found beside it.
            problems["endpoint"] = f"must end in {GITEA_API_PATH}, as in https://git.example.com{GITEA_API_PATH}"
        errors = [OptionError(key, f"forge.{key} {problem}") for key, problem in problems.items()]
        if errors:
            raise errors[0] if len(errors) == 1 else ExceptionGroup("forge", errors)
        return settings.options

    def connect(self, settings: ForgeSettings) -> Forge:
        from lorenz.forges.gitea.forge import GiteaForge

        return GiteaForge(settings)


provider = GiteaProvider()
