import errno
import fcntl
import subprocess
import sys

import pytest

from lorenz.hosts.occupancy import occupy
from lorenz.hosts.workspace import WorkspaceError


def test_a_slot_that_another_process_holds_is_refused(root):
    occupy(str(root), f"{root}/ENG-1/0")

    def complaint(path):
        program = f"from lorenz.hosts.occupancy import occupy; occupy('{root}', '{root}/{path}')"
        return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr

    assert "workspace_in_use" in complaint("ENG-1")
    assert complaint("ENG-1/1") == ""


def test_a_lock_that_cannot_be_taken_fails_the_run(root, monkeypatch):
    (root / ".lorenz/occupancy").mkdir(parents=True)
    with pytest.raises(WorkspaceError, match=r"could not lock .*Is a directory"):
        occupy(str(root), f"{root}/ENG-1")

    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    (root / ".lorenz/occupancy").rmdir()
    monkeypatch.setattr(fcntl, "lockf", no_locks)
    with pytest.raises(WorkspaceError, match=r"No locks available.*workspace\.root"):
        occupy(str(root), f"{root}/ENG-1")
