"""The options, the pack and the starter's common parts."""

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from lorenz.model.json_values import Json
from lorenz.sdk import OptionError, Tool, ToolPack, TrackerClient, TrackerProvider, TrackerSettings
from lorenz.tracker.instructions import instructions
from lorenz.tracker.pack_scope import only_scope
from lorenz.tracker.repository.service import Service
from lorenz.tracker.tools import in_scope
from lorenz.workflow import provider_keys
from lorenz.workflow.option_faults import OptionFaults
from lorenz.workflow.origin import parse_origin
from lorenz.workflow.provider_keys import BuiltIn

ADDRESS = r"(?:https?://[^/]+/|git@[^:]+:)?"  # As a browser or `git remote` shows it before the repository's name.
STARTER_STATES = """\
label: agent  # Only issues with this label count.
# An open issue is in the first of these states, until a label such as `status:In Progress` says otherwise.
active_states: [Todo, In Progress]
terminal_states: [Done, Cancelled]
"""


def starter_instructions(pack: str) -> str:
    return instructions(
        f"Call `{pack}_list_comments` with issueId `{{{{ issue.identifier }}}}`: a collaborator's may add to the task.",
        f"Move the issue to `In Progress` with `{pack}_update_status`.",
    )


class RepositoryProvider(TrackerProvider, BuiltIn):
    repo_pattern = re.compile(rf"{ADDRESS}([\w-][\w.-]*/(?!\.+(?:git)?/?$)[\w.-]+?)(?:\.git)?/?", re.ASCII)
    repo_form = "owner/name"

    def __init__(self, service: Service) -> None:
        self.service, self.schema = service, provider_keys.TRACKERS[service.pack]

    def configure(self, settings: TrackerSettings, environ: Mapping[str, str]) -> Json:
        faults, service = OptionFaults("tracker"), self.service
        repo, label = settings.options["repo"], settings.options["label"]
        faults.require("repo", repo, f". Write it as {self.repo_form}.")
        access = self.read_access(settings, faults)
        faults.check_url("endpoint", settings.endpoint)
        self.check_endpoint(settings.endpoint or "", faults)
        if not (found := self.repo_pattern.fullmatch(repo or "")):
            faults.add("repo", f"tracker.repo must be {self.repo_form}")
        elif settings.endpoint:
            self._check_host(found[0], settings.endpoint, faults)
        if "," in label:
            faults.add("label", f"tracker.label must not hold a comma, which {service.name} reads as a list of labels")
        faults.raise_any()
        return {"repo": found and found[1], "label": label} | access

    def read_access(self, settings: TrackerSettings, faults: OptionFaults) -> Json:
        """Override it if there is a way to sign in without `api_key`, and return the options of that."""
        faults.require("api_key", settings.api_key, f". Set it, or export {self.service.token_variable}.")
        return {}

    def check_endpoint(self, endpoint: str, faults: OptionFaults) -> None:
        """Override it to ask more of the endpoint than that it is a URL."""

    @abstractmethod
    def endpoint_of(self, site: str) -> str:
        """The API's address, from one such as https://git.example.com."""

    def _check_host(self, repo: str, endpoint: str, faults: OptionFaults) -> None:
        """The token is for the host in the repository's address, and would go to the endpoint's."""
        if not (origin := parse_origin(repo)):
            return
        expected = self.endpoint_of(origin.site or "https://HOST")
        if not _is_same_server(expected, endpoint, has_port=repo.startswith("http")):
            faults.add(
                "repo",
                "tracker.repo is on another host than tracker.endpoint, which is where the token would go. "
                f"Set tracker.endpoint to {expected}. If the endpoint is right, write the repo as {self.repo_form}",
            )


def _is_same_server(one: str, other: str, has_port: bool) -> bool:
    """An address for SSH does not tell the port of the API."""
    try:
        first, second = urlsplit(one), urlsplit(other)
        ports_differ = has_port and (first.port or 443) != (second.port or 443)
        return first.hostname == second.hostname and not ports_differ
    except ValueError:
        return False


class RepositoryPack(ToolPack, BuiltIn):
    schema = provider_keys.PACK

    def __init__(self, service: Service, skill: Path) -> None:
        self._name, self.skills = service.pack, (skill,)

    def configure(self, options: Json, tracker: TrackerSettings, environ: Mapping[str, str]) -> Json:
        name = self._name
        if tracker.provider != name:
            raise OptionError(name, f"tools.{name} needs a {name} tracker, whose repository and token it uses")
        return only_scope(name, options)

    def tools(self, options: Json, tracker: TrackerSettings, client: TrackerClient) -> Sequence[Tool]:
        from lorenz.tracker.repository.tools import RepositoryTools

        return in_scope(RepositoryTools(client).tools(), options, client)
