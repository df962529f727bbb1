"""What holds for workspaces and skills on this machine holds over SSH: the same tests, with another `host`."""

import pytest

from tests.hosts.test_ownership import *  # noqa: F403
from tests.hosts.test_removal import *  # noqa: F403
from tests.hosts.test_skills import *  # noqa: F403
from tests.hosts.test_workspace import *  # noqa: F403

pytestmark = pytest.mark.ssh

# It is about races between runs, and takes thousands of round trips.
del test_runs_that_share_a_workspace_replace_an_edited_skill_at_once  # noqa: F821


@pytest.fixture(autouse=True)
def home(tmp_path):
    """A folder that those tests point links at."""
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def open_another(sshd, connect):
    return lambda: connect(sshd.destination)


@pytest.fixture
def no_umask(sshd):
    """sshd sets its own, and then the account's shell reads this file."""
    (sshd.home / ".bashrc").write_text("umask 0\n")
