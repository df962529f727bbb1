"""One slot's workspace, as a job uses it: its hooks, its checkout, and what is kept of its work."""

import os
import threading
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress

from lorenz.git.checkout import Checkout
from lorenz.git.checkout_record import record_path
from lorenz.git.home import DirectLink
from lorenz.git.repository import home_path
from lorenz.hosts.changes import mark_baseline, read_changes
from lorenz.hosts.hard_links import replace_hard_links
from lorenz.hosts.hooks import HookError, HookRunner
from lorenz.hosts.host import Host, UnreachableError
from lorenz.hosts.occupancy import occupy
from lorenz.hosts.ownership import WorkspacePaths, claim_workspace
from lorenz.hosts.workspace import WorkspaceError, discard_workspace, explained, prepare_workspace
from lorenz.model.issue import Issue
from lorenz.model.jobs import WrapUpResult
from lorenz.model.repos import is_url
from lorenz.model.settings import HookName
from lorenz.model.traces import SavedPatch
from lorenz.model.workspaces import CheckoutSpec, FormerUse, KeptWork, Owner, WorkspaceLocation, throw_away_owner
from lorenz.sandbox.sandbox import Repository, Sandbox
from lorenz.session.context import JobContext


class Workspace:
    """Its methods raise WorkspaceError and HookError, but for `wrap_up`."""

    def __init__(
        self, context: JobContext, issue: Issue, paths: WorkspacePaths, slot: int, spec: CheckoutSpec | None
    ) -> None:
        self.issue = issue  # For the hooks, as last read.
        self.path = paths.workspace
        self.submitted: str | None = None
        self._context, self._host, self._paths, self._slot = context, context.host, paths, slot
        repository = _repository(spec) if spec and isinstance(context.home(spec), DirectLink) else None
        self.sandbox = Sandbox(self._host, context.protection, context.sandbox, paths.root, paths.workspace, repository)
        self._new_checkout: Checkout | None = None
        if spec:
            home, redact = context.home(spec), context.redactor.text
            self._new_checkout = Checkout(
                self._host, paths.root, paths.workspace, spec, home, redact, self.sandbox.for_git
            )
        self.checkout: Checkout | None = None
        self._is_throw_away = bool(spec and spec.shown)
        # A throw-away checkout keeps its caches, which an agent's code may have written.
        self.confines_set_up = self._is_throw_away

    def close(self) -> None:
        try:
            self.sandbox.close()
        except OSError as error:
            self._context.transcript.warn(str(error))

    def prepare(self, cancel: threading.Event, wants_patches: bool = False) -> list[str]:
        """Make it, or bring it up to date. Returns what the agent should be told about it."""
        remarks: list[str] | None = None
        is_made = False

        def fill(real_path: str) -> None:
            nonlocal remarks, is_made
            is_made = True
            self.path, self.checkout = real_path, self._new_checkout
            if self.checkout:
                remarks = self.checkout.create(cancel, wants_patches)
            else:  # It may once have been one.
                with explained(f"prepare {real_path}"):
                    self._host.unlink(record_path(self._paths.root, self._paths.workspace))
            if not (self._is_throw_away or (self.checkout and self.checkout.continues_work)):
                self._context.start_afresh(self._slot)
            self.run_hook("after_create", cancel)
            self._replace_hard_links()

        paths, had_no_sandbox = self._paths, self.sandbox.is_new
        if self._is_throw_away:
            discard_workspace(self._host, paths.root, paths.workspace)
        self.path = prepare_workspace(self._host, paths.root, paths.workspace, fill, shared=paths.folder is None)
        if had_no_sandbox and not is_made:
            self._replace_hard_links()
        if remarks is None:
            self.open()
            remarks = self.checkout.update(cancel) if self.checkout else []
        if self._new_checkout and not self.checkout:
            self._context.transcript.warn(f"{self.path} is older than workspace.repo, so no branch will keep its work.")
        if paths.folder is None:  # Each run in a shared workspace has a baseline of its own.
            self._context.start_afresh(self._slot)
        if not self.checkout:  # A checkout's diff starts from its foundation instead.
            try:
                mark_baseline(self._host, paths.root, self.path)
            except (OSError, ValueError) as error:
                self._context.transcript.warn(f"the baseline of {self.path}'s diff could not be recorded: {error}")
        return remarks

    def _replace_hard_links(self) -> None:
        if self.sandbox.is_on and "after_create" in self._context.hooks.scripts:
            with explained(f"copy the hard-linked files in {self.path}"):
                replace_hard_links(self.path, self.sandbox.private_folder)

    def open(self) -> None:
        """Use the workspace as it is, without updating its checkout."""
        self.checkout = self._new_checkout if self._new_checkout and self._new_checkout.exists() else None

    def run_hook(self, name: HookName, cancel: threading.Event | None = None) -> None:
        """Run the hook, if there is one. The files that it leaves in a checkout are never committed."""
        if name in self._context.hooks.scripts:
            with self.checkout.setting_up() if self.checkout and not self._is_throw_away else nullcontext():
                self._runner(name).run(name, self.path, cancel)

    def verify(self, cancel: threading.Event, withhold: Collection[str]) -> None:
        if "verify" in self._context.hooks.scripts:
            self._runner("verify").run("verify", self.path, cancel, withhold=withhold)

    def _runner(self, name: HookName) -> HookRunner:
        has_agents_work = self.checkout and self.checkout.differs_from_base
        if name == "after_create" and not (has_agents_work or self.confines_set_up):
            return self._context.hook_runner(self.issue, self.sandbox.for_set_up())
        with explained(f"set up the sandbox for hook {name}"):
            host = self.sandbox.for_hook(self._context.hooks.scripts[name])
        return self._context.hook_runner(self.issue, host, self.sandbox.advice)

    def commit_all(self) -> str | None:
        title = " ".join(self._context.redactor.code(self.issue.title).split())
        return self.checkout.commit_all(f"{self.issue.identifier}: {title}") if self.checkout else None

    @contextmanager
    def sending(self, commit: str | None) -> Iterator[None]:
        """Copy the commit to the home repository while the block runs.

        If that fails, `submit` tries again and raises.
        """
        with ThreadPoolExecutor(1) as thread:
            if self.checkout and commit:
                thread.submit(self.checkout.send, commit)
            yield

    def differs_from(self, commit: str | None) -> bool:
        return bool(self.checkout and commit and self.checkout.differs_from(commit))

    def submit(self, commit: str | None) -> KeptWork | None:
        if not (self.checkout and commit):
            return None
        work = self.checkout.submit(commit)
        self.submitted = commit
        self._context.save_summary(work)
        return work

    def wrap_up(self, after_run: bool = True) -> tuple[WrapUpResult, str | None]:
        """Run `after_run` and bring the work home, once the agent is gone. The second result is why that failed."""
        owes_after_run = False
        try:
            if after_run:
                self.run_hook("after_run")
        except HookError as error:  # It has been reported, and fails no run.
            owes_after_run = error.cut_off
        except WorkspaceError as error:
            self._context.transcript.warn(str(error))
            owes_after_run = self._host.outage is not None
        try:
            return WrapUpResult(owes_after_run, work=self._keep_work()), None
        except (WorkspaceError, UnreachableError) as error:
            return WrapUpResult(owes_after_run, owes_work=True), f"{error}. The work is still in {self.path}."

    def throw_away(self) -> None:
        """Run `after_run` and delete the workspace, in place of `wrap_up`. The folder's next use deletes any rest."""
        with suppress(HookError, WorkspaceError):  # A hook's failure has been reported.
            self.run_hook("after_run")
        try:
            self._host.remove(self._paths.workspace)
            self._host.remove(self.sandbox.private_folder)
        except OSError as error:
            self._context.transcript.warn(f"{self.path} could not be deleted: {error}")

    def _keep_work(self) -> KeptWork | None:
        context, patch_file = self._context, self._context.traces.patch(self._slot)
        if not self.checkout:
            try:
                context.save(patch_file, context.redactor.code(read_changes(self._host, self._paths.root, self.path)))
            except (OSError, ValueError) as error:  # The patch of the run before stays, and so does the workspace.
                context.transcript.warn(f"the diff of {self.path} could not be saved: {error}")
            return None
        work, patch = self.checkout.collect(self.submitted)
        context.save(patch_file, SavedPatch(context.redactor.code(patch), self.submitted).as_file())
        context.save_summary(work)
        return work


def claim_throw_away(host: Host, owner: Owner, location: WorkspaceLocation) -> WorkspacePaths:
    """Claim a folder for a reviewer or a merge check of the owner's project. Raises WorkspaceError."""
    name = os.path.basename(location.workspace)
    paths = claim_workspace(host, throw_away_owner(owner.project, location), name, location, None, FormerUse())
    if not host.name:
        occupy(paths.root, paths.workspace)
    return paths


def _repository(spec: CheckoutSpec) -> Repository:
    source = None if is_url(spec.source) else os.path.expanduser(spec.source)
    return Repository(str(home_path(spec.state_folder) / "objects"), source)
