"""Pull requests on github.com, on a ghe.com site, or on GitHub Enterprise Server."""

import re
from pathlib import Path

from lorenz.forges.github.addresses import api_of
from lorenz.remote.loose import Json
from lorenz.sdk import Forge, ForgeProvider, ForgeSettings, OptionError

REPO = re.compile(r"[\w-]+/(?!\.+$)[\w.-]+", re.ASCII)


class GitHubProvider(ForgeProvider):
    option_keys = ("app_id", "private_key", "private_key_file")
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
    key, file = given.get("private_key"), given.get("private_key_file")
    if not re.fullmatch(r"[\w.]+", given.get("app_id", ""), re.ASCII):
        problems["app_id"] = "must be the App ID or the client ID that the GitHub App's settings show"
    if bool(key) == bool(file):
        problems["private_key"] = "or forge.private_key_file, but not both, is required with forge.app_id"
    elif key and "PRIVATE KEY-----" not in key:
        problems["private_key"] = "must be the text of the App's .pem file. For its path, use forge.private_key_file"
    elif file and not (file.startswith("~/") or Path(file).is_absolute()):
        problems["private_key_file"] = "must start with / or ~/. Keep the key outside the repository"
    return [OptionError(name, f"forge.{name} {problem}") for name, problem in problems.items()]


provider = GitHubProvider()
