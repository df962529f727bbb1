"""Pull requests on github.com, on a ghe.com site, or on GitHub Enterprise Server."""

import re

from lorenz.model.json_values import Json
from lorenz.remote.github_settings import api_of, app_problems
from lorenz.sdk import Forge, ForgeProvider, ForgeSettings, OptionError

REPO = re.compile(r"[\w-]+/(?!\.+$)[\w.-]+", re.ASCII)


class GitHubProvider(ForgeProvider):
    option_keys = ("app_id", "private_key")
    secret_keys = ("private_key",)
    token_variable = "GITHUB_TOKEN"
    public_site = "https://github.com"

    def endpoint_of(self, site: str) -> str:
        return api_of(site)

    def configure(self, settings: ForgeSettings) -> Json:
        given = {key: str(value).strip() for key, value in settings.options.items() if value not in (None, "")}
        problems = [OptionError(*each) for each in app_problems(given, "forge").items()] if given else []
        if not given and not settings.api_key:
            fix = "Set it, export GITHUB_TOKEN, or sign in as a GitHub App with forge.app_id."
            problems.append(OptionError("api_key", f"forge.api_key is required. {fix}"))
        if not REPO.fullmatch(settings.repo):
            problems.append(OptionError("repo", "forge.repo must be owner/name"))
        if problems:
            raise problems[0] if len(problems) == 1 else ExceptionGroup("forge", problems)
        return given

    def connect(self, settings: ForgeSettings) -> Forge:
        from lorenz.forges.github.forge import GitHubForge

        return GitHubForge(settings)


provider = GitHubProvider()
