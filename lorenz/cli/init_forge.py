"""What `lorenz init` makes of `origin`: pull requests, and the repository of a tracker on the same forge."""

import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

import click

from lorenz.cli.detection.repository import git
from lorenz.cli.text import cell
from lorenz.sdk import Starter
from lorenz.workflow import plugins
from lorenz.workflow.origin import HTTP_ADDRESS, Origin, origin_of

_PLACE_KEYS = re.compile(r"^(# )?(repo|endpoint):.*\n", re.MULTILINE)


@dataclass(frozen=True)
class OriginForge:
    """The forge that `origin` is on."""

    provider: str
    site: str
    endpoint: str
    repo: str
    token_variable: str
    is_site_implied: bool  # The workflow can leave the endpoint to `origin`.

    @property
    def name(self) -> str:
        return cell(f"{self.site}/{self.repo}")


def choose_forge(
    top: Path | None, via: str | None, provider: str | None, site: str | None
) -> tuple[OriginForge | None, bool]:
    """The forge, if it is known, and whether work goes there as pull requests. The arguments are the options."""
    origin = origin_of(str(top)) if top else None
    via = via or ("pull_request" if provider or site else None)
    if not origin:
        if via == "pull_request" or provider or site:
            cause = "This repository has no origin on a forge" if top else "This folder is in no git repository"
            raise click.ClickException(f"{cause}. Pull requests need one: `git remote add origin URL`.")
        return None, False
    if via is None and _is_interactive():
        question = f"origin is {cell(origin.url)}. Deliver work there as pull requests, in place of merging it here?"
        via = "pull_request" if click.confirm(question) else "merge"
    provider, site = provider or origin.provider, site or origin.site
    if via == "pull_request":
        provider, site = provider or _ask_provider(origin), site or _ask_site(origin)
    return _describe(origin, provider, site) if provider and site else None, via == "pull_request"


def _is_interactive() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stdout.isatty())


def _ask_provider(origin: Origin) -> str:
    known = sorted(plugins.installed(plugins.FORGES))
    if _is_interactive():
        return str(click.prompt("Which forge is that? Forgejo counts as gitea", type=click.Choice(known)))
    raise click.ClickException(
        f"origin, {cell(origin.url)}, does not tell which forge it is. Give --forge with one of: {', '.join(known)}."
    )


def _ask_site(origin: Origin) -> str:
    """The token goes there, so it is never guessed."""
    if _is_interactive():
        return str(click.prompt("The forge's web address, such as https://git.example.com"))
    raise click.ClickException(
        f"origin, {cell(origin.url)}, has an alias for its host. Give the forge's web address with --forge-url."
    )


def _describe(origin: Origin, name: str, site: str) -> OriginForge:
    name, site = name.lower(), site.strip().rstrip("/")
    if not HTTP_ADDRESS.fullmatch(site):
        raise click.ClickException("The forge's web address must be like https://git.example.com, with no login.")
    try:
        provider = plugins.forge_provider(name)
    except plugins.PluginError as error:
        raise click.ClickException(f"{error}. {error.fix}") from None
    # A forge that is served under a path has that path in front of each repository's HTTP address.
    repo = origin.repo.removeprefix(f"{urlsplit(site).path}/".lstrip("/")) if origin.url[:4] == "http" else origin.repo
    variable = provider.token_variable or "FORGE_TOKEN"
    return OriginForge(name, site, provider.endpoint_of(site), repo, variable, is_site_implied=site == origin.site)


def on_forge(starter: Starter, forge: OriginForge) -> Starter:
    """For the forge's own issues: the tracker's repository is origin's."""
    place = f"repo: {json.dumps(forge.repo)}\nendpoint: {json.dumps(forge.endpoint)}\n"
    next_steps = (
        f"The issues are those of {forge.name} that have the label `agent`. "
        f"The token in {forge.token_variable} must be able to read and write them."
    )
    return replace(starter, settings=place + _PLACE_KEYS.sub("", starter.settings), next_steps=next_steps)


def about_pull_requests(forge: OriginForge, top: Path, base: str) -> Iterator[str]:
    yield f"Agents start from {base} on {forge.name}. Lorenz pushes their work there, and opens a pull request."
    yield "It merges that once the checks pass and you approve. With no CI, set `forge.expect_checks: false`."
    if not git(top, "rev-parse", "-q", "--verify", f"refs/remotes/origin/{base}"):
        yield f"origin is not known to have {base}. Push it first: `git push -u origin {base}`."
    yield f"Export {forge.token_variable}: a token that may push, open pull requests and read checks. No agent gets it."
    yield "Give Lorenz an account of its own, since a forge may not let you approve a pull request made as you."
