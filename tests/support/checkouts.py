"""A project with `workspace.repo`, driven as a Session drives it, with no daemon."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path

import pytest
from msgspec.structs import replace

from lorenz.git.checkout import Checkout, save_all
from lorenz.git.home import DirectLink, serve
from lorenz.hosts.local import LocalHost
from lorenz.hosts.workspace import prepare_workspace
from lorenz.model.runs import THIS_MACHINE
from lorenz.model.settings import SandboxSettings
from lorenz.model.workspaces import CheckoutSpec, FinishedBlocker, Owner
from lorenz.sandbox.protection import protection_on
from lorenz.sandbox.sandbox import Repository, Sandbox
from tests.support.repos import git, sh

BRANCH = "lorenz/A-1"
ON_EVERY_HOST = pytest.mark.parametrize(
    "project", ["local", "link", pytest.param("ssh", marks=pytest.mark.ssh)], indirect=True
)
HERE_AND_AWAY = pytest.mark.parametrize("project", ["local", "link"], indirect=True)


class CopyingLink:
    """As a worker agent's link: only bytes get across."""

    def __init__(self, spec, sizes):
        self._spec, self._sizes = spec, sizes

    def exchange(self, request, upload, download, cancel):
        with tempfile.TemporaryDirectory() as folder:
            arrived, answered = upload and Path(shutil.copy(upload, folder)), Path(folder, "answer")
            answer = serve(self._spec, bytes(request), arrived, answered)
            self._sizes += [path.stat().st_size for path in Path(folder).iterdir()]
            if answered.exists():
                shutil.copy(answered, download)
        return answer


class Project:
    def __init__(self, folder: Path, repo: Path, host=None, is_remote=False, name="shop"):
        self.folder, self.repo, self.source, self.name = folder, repo, str(repo), name
        self.host, self.is_remote = host or LocalHost(), is_remote
        self.state, self.ledger = folder / f"state-{name}", folder / f"{name}.db"
        self.home = self.state / "home.git"
        self.runs, self.sizes = 0, []

    def workspace(self, identifier="A-1", slot=None, root="root", generation=0, blockers=(), **settings):
        spec = CheckoutSpec(
            owner=Owner(self.name, f"id-{identifier}", generation),
            identifier=identifier,
            slot=slot or 0,
            ensemble_size=1 if slot is None else 3,
            source="",
            blockers=tuple(FinishedBlocker(f"id-{each}", each) for each in blockers),
            state_folder=str(self.state),
            ledger=str(self.ledger),
            **settings,
        )
        issue_folder = self.folder / root / identifier
        return Workspace(self, spec, issue_folder, issue_folder if slot is None else issue_folder / str(slot))

    def start(self, *arguments, **options):
        workspace = self.workspace(*arguments, **options)
        workspace.start()
        return workspace

    def finish(self, identifier, script, **options):
        """An issue whose agent has run this, and handed off."""
        workspace = self.start(identifier, **options)
        workspace.sh(script)
        workspace.hand_off()
        return workspace

    def sh(self, script):
        return sh(self.repo, script)

    def branches(self):
        return git(self.repo, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").split()

    def files(self, ref=BRANCH):
        return set(git(self.repo, "ls-tree", "-r", "-z", "--name-only", ref).split("\0")) - {"", "README", ".gitignore"}

    def saved(self):
        """What the saved refs hold that no branch does, as a patch."""
        return sh(self.repo, "git log -p -m --text --glob=refs/lorenz/saved/* --not --branches")


class Workspace:
    def __init__(self, project, spec, issue_folder, path):
        self.project, self.spec, self.issue_folder, self.path = project, spec, issue_folder, path
        self.root, self.remarks = str(issue_folder.parent), ""

    def __truediv__(self, name):
        return self.path / name

    @property
    def checkout(self):
        """A new one each time, since any step may be another process's."""
        return Checkout(self.project.host, self.root, str(self.path), *self._spec_and_link(), str, self._confine)

    def start(self, after_create=""):
        """A run's start."""
        self.project.runs += 1
        self.spec, remarks = replace(self.spec, run_number=self.project.runs), []

        def fill(_):
            remarks.append(self.checkout.create(None))
            if after_create:
                self.hook(after_create)

        prepare_workspace(self.project.host, self.root, str(self.path), fill)
        self.remarks = "\n".join(remarks[0] if remarks else self.checkout.update(None))
        return self.remarks

    def sh(self, script):
        return sh(self.path, script)

    def hook(self, script):
        with self.checkout.setting_up():
            self.sh(script)

    def hand_off(self):
        return self.checkout.submit(self.checkout.commit_all("Hand off"))

    def collect(self, submitted=None):
        return self.checkout.collect(submitted)

    def remove(self):
        kept = save_all(
            self.project.host, self.root, str(self.issue_folder), *self._spec_and_link(), str, self._confine
        )
        self.destroy()
        return kept

    def destroy(self):
        for folder in (self.issue_folder, os.path.join(self.root, ".lorenz/workspaces", self.issue_folder.name)):
            LocalHost().remove(str(folder))

    def _confine(self, folder):
        project, settings = self.project, SandboxSettings()
        protection = "machine" if project.host.name else protection_on(THIS_MACHINE, settings)
        repository = None if project.is_remote else Repository(str(project.home / "objects"), str(project.repo))
        sandbox = Sandbox(project.host, protection, settings, self.root, str(self.issue_folder), repository)
        weakref.finalize(project, sandbox.close)
        return sandbox.for_git(folder)

    def _spec_and_link(self):
        spec = replace(self.spec, source=self.project.source)
        if not self.project.is_remote:
            return spec, DirectLink(spec)
        unusable = replace(spec, source="/nowhere/repo", state_folder="/nowhere/state", ledger="/nowhere/ledger")
        return unusable, CopyingLink(spec, self.project.sizes)
