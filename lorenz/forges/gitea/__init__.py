"""Pull requests on Gitea or Forgejo."""

import re
from typing import Any

from lorenz.remote.api_paths import GITEA_API_PATH
from lorenz.sdk import Forge, ForgeProvider, ForgeSettings
from lorenz.workflow.option_faults import OptionFaults

_REPO = re.compile(r"\w[\w.-]*/(?!\.+$)[\w.-]+", re.ASCII)


class GiteaProvider(ForgeProvider):
    token_variable = "GITEA_TOKEN"

    def endpoint_of(self, site: str) -> str:
        return site.rstrip("/") + GITEA_API_PATH

    def configure(self, settings: ForgeSettings) -> dict[str, Any]:
        faults, api = OptionFaults("forge"), GITEA_API_PATH
        faults.require("api_key", settings.api_key, f". Set it, or export {self.token_variable}.")
        if not _REPO.fullmatch(settings.repo):
            fix = "If the site is below a path, set forge.repo and forge.endpoint."
            faults.add("repo", f"forge.repo must be owner/name. {fix}")
        if not settings.endpoint.endswith(api):  # Git is found beside it.
            faults.add("endpoint", f"forge.endpoint must end in {api}, as in https://git.example.com{api}")
        faults.raise_any()
        return settings.options

    def connect(self, settings: ForgeSettings) -> Forge:
        from lorenz.forges.gitea.forge import GiteaForge

        return GiteaForge(settings)


provider = GiteaProvider()
