from contextlib import ExitStack, closing

import pytest

from lorenz.hosts.open import open_host
from lorenz.model.settings import WorkerSettings
from tests.support.checkouts import Project
from tests.support.repos import make_repo
from tests.support.sshd import Sshd


@pytest.fixture(autouse=True)
def user_home(tmp_path, monkeypatch):
    home = tmp_path / "home"
    home.mkdir()
    (home / ".gitconfig").write_text('[user]\nname = Zoë\nemail = zoe@localhost\n[protocol "file"]\nallow = always\n')
    monkeypatch.setenv("HOME", str(home))
    for name in ("XDG_CONFIG_HOME", "SSH_AUTH_SOCK"):
        monkeypatch.delenv(name, raising=False)
    return home


@pytest.fixture
def project(tmp_path, monkeypatch, request):
    """Its workspaces are on this machine, on an SSH host, or behind a worker agent's link."""
    kind, host = getattr(request, "param", "local"), None
    with ExitStack() as stack:
        if kind == "ssh":
            sshd = stack.enter_context(Sshd())
            monkeypatch.setenv("LORENZ_SSH_CONFIG", str(sshd.client_config))
            host = stack.enter_context(closing(open_host(sshd.worker, WorkerSettings())))
        yield Project(tmp_path, make_repo(tmp_path / "Zoë's app"), host, is_remote=kind == "link")
