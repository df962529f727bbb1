"""Pull requests on github.com, on a ghe.com site, or on GitHub Enterprise Server."""

import re

from lorenz.model.json_values import Json
from lorenz.remote.github_settings import api_of, app_problems
from lorenz.sdk import Forge, ForgeProvider, ForgeSettings
from lorenz.workflow import provider_keys
from lorenz.workflow.option_faults import OptionFaults
from lorenz.workflow.provider_keys import BuiltIn

REPO = re.compile(r"[\w-]+/(?!\.+$)[\w.-]+", re.ASCII)


class GitHubProvider(ForgeProvider, BuiltIn):
    schema = provider_keys.GITHUB_APP
    token_variable = "GITHUB_TOKEN"
    public_site = "https://github.com"

    def endpoint_of(self, site: str) -> str:
        return api_of(site)

    def configure(self, settings: ForgeSettings) -> Json:
        faults = OptionFaults("forge")
        app = {key: value for key, value in settings.options.items() if value}
        if app:
            for key, problem in app_problems(app, "forge").items():
                faults.add(key, problem)
        else:
            fix = f"Set it, export {self.token_variable}, or sign in as a GitHub App with forge.app_id."
            faults.require("api_key", settings.api_key, f". {fix}")
        if not REPO.fullmatch(settings.repo):
            faults.add("repo", "forge.repo must be owner/name")
        faults.raise_any()
        return app

    def connect(self, settings: ForgeSettings) -> Forge:
        from lorenz.forges.github.forge import GitHubForge

        return GitHubForge(settings)


provider = GitHubProvider()
