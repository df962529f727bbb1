import os

import pytest

from lorenz.hosts.local import LocalHost


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Login shells read this home's profile, and not the developer's."""
    folder = tmp_path / "home"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    return folder


@pytest.fixture
def host(home):
    return LocalHost()


@pytest.fixture
def open_another(home):
    """Gives a host for one more job."""
    return LocalHost


@pytest.fixture
def root(tmp_path):
    return tmp_path.resolve() / "workspaces"


@pytest.fixture
def no_umask():
    before = os.umask(0)
    yield
    os.umask(before)
