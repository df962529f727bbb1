"""Access to the forge for the time of one request."""

from functools import cached_property

from lorenz.delivery.pulls.logs import Logs
from lorenz.delivery.repositories import Repositories
from lorenz.git import mirror
from lorenz.git.repository import FROM_RUNS, HomeRepository
from lorenz.git.source import Source
from lorenz.model.delivery import Proposal
from lorenz.model.forge_requests import ForgeProject
from lorenz.sdk import Forge
from lorenz.workflow.redaction import Redactor
from lorenz.workflow.user_files import in_files


class Connection:
    """The forge's API and its git remote, with the redactors for the text that goes to it and comes from it."""

    def __init__(self, project: ForgeProject, forge: Forge, logs: Logs) -> None:
        self.project, self.forge, self.logs = project, forge, logs
        self.home = HomeRepository(project.state_folder)
        self.redactor = Redactor(project.secrets)
        self._repositories: Repositories | None = None
        self._downloaded: set[str] = set()

    @cached_property
    def remote(self) -> Source:
        """The forge's repository. Its branches are listed once, when they are first needed."""
        self.redactor.learn(self.forge.git_access().password)  # An app's token is in no workflow.
        return mirror.remote_of(self.forge)

    @cached_property
    def strict_redactor(self) -> Redactor:
        """For what an agent wrote, and for logs. It also knows the secrets in the files that agents can read."""
        return Redactor([*self.project.secrets, *in_files(self.project.workspace), self.forge.git_access().password])

    def repositories(self, proposal: Proposal) -> Repositories:
        self._repositories = self._repositories or Repositories(proposal)
        return self._repositories

    def tip(self, branch: str) -> str | None:
        return self.remote.listing().refs.get(f"refs/heads/{branch}")

    def download(self, *commits: str) -> None:
        if new := {*commits} - self._downloaded:
            mirror.download(self.home, self.remote, new, FROM_RUNS)
            self._downloaded |= new

    def refresh_mirror(self, *other_bases: str | None) -> None:
        workspace = self.project.workspace
        assert workspace.repo
        bases = [workspace.base, *sorted({*filter(None, other_bases)})]
        mirror.refresh(self.project.state_folder, Source(workspace.repo), self.remote, bases)
        self._repositories = None  # It had read the mirror.
