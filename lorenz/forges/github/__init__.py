"""Pull requests on github.com, on a ghe.com site, or on GitHub Enterprise Server."""

import re

from lorenz.forges.github.addresses import api_of
from lorenz.remote.loose import Json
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
        problems = _app_problems(given) if given else []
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


def _app_problems(given: dict[str, str]) -> list[OptionError]:
    problems = {}
    if not re.fullmatch(r"[\w.]+", given.get("app_id", ""), re.ASCII):
        problems["app_id"] = "must be the App ID or the client ID that the GitHub App's settings show"
    if "PRIVATE KEY-----" not in given.get("private_key", ""):
        problems["private_key"] = (
            'must be the text of the App\'s .pem file. Name a variable that holds "$(cat app.pem)"'
        )
    return [OptionError(name, f"forge.{name} {problem}") for name, problem in problems.items()]


provider = GitHubProvider()
