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
