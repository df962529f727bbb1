import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from lorenz.hosts.hooks import HookError
from lorenz.hosts.workspace import WorkspaceError, prepare_workspace


def clone(path):
    assert os.listdir(path) == []
    Path(path, "cloned").touch()


def never(path):
    pytest.fail(f"a hook ran in {path}")


def failing(path):
    Path(path, "half").touch()
    raise HookError("no network")


def test_a_failed_set_up_runs_again_and_a_finished_one_never(host, root):
    place = (host, str(root), str(root / "ENG-1"))
    with pytest.raises(HookError):
        prepare_workspace(*place, failing)

    assert prepare_workspace(*place, clone) == prepare_workspace(*place, never) == str(root / "ENG-1")
    assert os.listdir(root / "ENG-1") == ["cloned"]


def test_a_set_up_that_was_killed_starts_again_in_a_clean_folder(host, root):
    program = f"""if True:
        import os
        from lorenz.hosts.local import LocalHost
        from lorenz.hosts.workspace import prepare_workspace
        die = lambda path: (os.mkdir(path + "/half"), os.kill(os.getpid(), 9))
        prepare_workspace(LocalHost(), "{root}", "{root}/ENG-1", die)
    """
    assert subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGKILL

    prepare_workspace(host, str(root), str(root / "ENG-1"), clone)

    assert os.listdir(root / "ENG-1") == ["cloned"]


def test_a_folder_that_was_there_is_used_as_it_is(host, root):
    (root / "ENG-1").mkdir(parents=True)
    (root / "ENG-1/edit").touch()

    prepare_workspace(host, str(root), str(root / "ENG-1"), never)

    assert prepare_workspace(host, str(root), str(root), never, shared=True) == str(root)
    assert (root / "ENG-1/edit").exists()


def test_slots_are_set_up_together_even_over_a_stray_file(host, root):
    root.mkdir()
    (root / "ENG-1").touch()
    together = threading.Barrier(8, timeout=30)

    def prepare(slot):
        together.wait()
        prepare_workspace(host, str(root), f"{root}/ENG-1/{slot}", lambda path: (together.wait(), clone(path)))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(prepare, range(8)))

    assert len(list(root.glob("ENG-1/*/cloned"))) == 8


def test_an_old_failure_does_not_cost_the_slots_their_work(host, root):
    with pytest.raises(HookError):
        prepare_workspace(host, str(root), f"{root}/ENG-1", failing)
    prepare_workspace(host, str(root), f"{root}/ENG-1/0", clone)

    prepare_workspace(host, str(root), f"{root}/ENG-1", never)

    assert (root / "ENG-1/0/cloned").exists()


@pytest.mark.parametrize(
    ("path", "error"),
    [
        ("", "refusing to use workspace root"),
        ("/.", "refusing to use workspace root"),
        ("/../outside", "workspace outside root"),
        ("-other/ENG-1", "workspace outside root"),
        ("/link", "unsafe symlink in workspace path"),
        ("/link/0", "unsafe symlink in workspace path"),
        ("/.lorenz", "invalid_workspace_cwd"),
    ],
)
def test_nothing_outside_the_root_is_touched(host, root, tmp_path, path, error):
    (tmp_path / "outside").mkdir()
    root.mkdir()
    (root / "link").symlink_to(tmp_path / "outside")

    with pytest.raises(WorkspaceError, match=error):
        prepare_workspace(host, str(root), f"{root}{path}", never)

    assert os.listdir(tmp_path / "outside") == []


def test_a_root_that_is_a_symlink_or_a_file_is_named(host, root, tmp_path):
    root.symlink_to(tmp_path)
    (tmp_path / "file").touch()

    with pytest.raises(WorkspaceError, match=f"unsafe symlink in workspace path: {root}"):
        prepare_workspace(host, str(root), f"{root}/ENG-1", never)
    with pytest.raises(WorkspaceError, match=r"could not prepare .*Not a directory"):
        prepare_workspace(host, f"{tmp_path}/file", f"{tmp_path}/file/ENG-1", never)
