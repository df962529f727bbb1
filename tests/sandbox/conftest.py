import os
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from lorenz.hosts.local import LocalHost
from lorenz.hosts.script import run_script
from lorenz.model.runs import THIS_MACHINE
from lorenz.model.settings import SandboxSettings
from lorenz.sandbox.kernel import ABI_VARIABLE, MOVES_ABI, landlock_abi
from lorenz.sandbox.protection import protection_on
from lorenz.sandbox.sandbox import Sandbox
from tests.support.agents.harness import use_environment


class Machine:
    """A user's home, with a project and a workspace in it."""

    def __init__(self, folder, monkeypatch, stack):
        self.home, self._monkeypatch, self._stack = folder / "home", monkeypatch, stack
        self.root, self.project = self.home / ".lorenz/workspaces", self.home / "code/shop"
        self.workspace = self.root / "BOARD-1"
        self.workspace.mkdir(parents=True)
        self.write("code/shop/WORKFLOW.md")

    def write(self, name, text="private\n", mode=0o644):
        (path := self.home / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        return path

    def mask(self, abi):
        if landlock_abi() < abi:
            pytest.skip(f"this kernel's Landlock is older than ABI {abi}")
        self._monkeypatch.setenv(ABI_VARIABLE, str(abi))

    def put_on_path(self, *folders):
        self._monkeypatch.setenv("PATH", ":".join([*map(str, folders), os.environ["PATH"]]))

    def sandbox(self, repository=None, **given):
        settings = SandboxSettings(private=(str(self.project),), **given)
        made = Sandbox(
            LocalHost(),
            protection_on(THIS_MACHINE, settings),
            settings,
            str(self.root),
            str(self.workspace),
            repository,
        )
        return self._stack.enter_context(closing(made))

    def run(self, script, host=None, **settings):
        """Its status and its output."""
        result = run_script(host or self.sandbox(**settings).for_hook(""), script, str(self.workspace), 120_000)
        return result.status, result.start

    def can(self, script, **settings):
        return self.run(script, **settings)[0] == 0

    def python_can(self, code, **settings):
        (self.workspace / "try.py").write_text(f"import os, socket\n{code}\n")
        return self.can("python3 try.py", **settings)


@pytest.fixture
def machine(tmp_path_factory, monkeypatch):
    if landlock_abi() < MOVES_ABI:
        pytest.skip("this kernel has no Landlock")
    with ExitStack() as stack:
        machine = Machine(tmp_path_factory.mktemp("m"), monkeypatch, stack)
        path = f"{Path(sys.base_prefix, 'bin')}:/usr/local/bin:/usr/bin:/bin"
        use_environment(monkeypatch, {"HOME": str(machine.home), "PATH": path, "LANG": "C.UTF-8"})
        yield machine
