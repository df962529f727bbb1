import itertools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from lorenz.hosts import issue_folder, ownership, removal
from lorenz.hosts.host import DiskSpace
from lorenz.hosts.ownership import find_workspace, list_owned
from lorenz.hosts.removal import move_aside, purge, restore
from lorenz.hosts.workspace import WorkspaceError, metadata_path
from lorenz.model.time import DAY_MS, now_ms
from lorenz.model.workspaces import FormerUse, OwnedFolder, Owner
from tests.support.folders import BLOG, NOBODY, SHOP, location, work_in

ROOMY, FULL = DiskSpace(50 << 30, 100 << 30), DiskSpace(1 << 30, 100 << 30)


@pytest.fixture
def host(host, monkeypatch):
    """How full this machine's disk is must not matter."""
    monkeypatch.setattr(host, "disk_space", lambda _: ROOMY)
    return host


@pytest.fixture
def pass_days(monkeypatch):
    def pass_days(days):
        later = removal.now_ms() - now_ms() + days * DAY_MS
        for module in (removal, ownership):
            monkeypatch.setattr(module, "now_ms", lambda: now_ms() + later)

    return pass_days


def remove(host, root, owner, identifier="ENG-1", former=NOBODY):
    if paths := find_workspace(host, owner, location(root, identifier), former):
        move_aside(host, paths, owner)


def bring_back(host, root, owner, identifier="ENG-1"):
    path = restore(host, owner, identifier, location(root, identifier))
    return path and Path(path)


def removed_names(root):
    return sorted(path.name.rpartition(".")[0] for path in (root / ".lorenz/removed").iterdir())


def test_a_removed_folder_comes_back_with_its_slots_and_notes(host, root):
    slot = work_in(host, root, SHOP, slot=1)
    note = Path(metadata_path(str(root), str(slot), "baseline"))
    note.write_text("abc")
    assert bring_back(host, root, SHOP) is None

    remove(host, root, SHOP)

    assert (os.listdir(root), note.exists(), bring_back(host, root, BLOG)) == ([".lorenz"], False, None)
    assert bring_back(host, root, SHOP) == bring_back(host, root, SHOP) == root / "ENG-1"
    assert (os.listdir(slot), note.read_text()) == (["shop"], "abc")


def test_a_folder_from_before_owners_can_be_restored_too(host, root):
    (root / "ENG-1/edit").mkdir(parents=True)

    remove(host, root, SHOP, former=FormerUse(ours=(f"{root}/ENG-1",)))

    assert not (root / "ENG-1").exists()
    assert os.listdir(bring_back(host, root, SHOP)) == ["edit"]


def test_a_late_repeat_and_a_restore_leave_the_name_s_next_owner_alone(host, root):
    work_in(host, root, SHOP)
    paths = find_workspace(host, SHOP, location(root), NOBODY)
    move_aside(host, paths, SHOP)
    assert work_in(host, root, BLOG) == root / "ENG-1"

    move_aside(host, paths, SHOP)
    restored = bring_back(host, root, SHOP)

    assert (os.listdir(root / "ENG-1"), os.listdir(restored)) == (["blog"], ["shop"])
    assert work_in(host, root, SHOP) == restored


def test_the_latest_removal_is_restored_and_never_over_a_newer_workspace(host, root):
    for name in ("first", "second"):
        (work_in(host, root, SHOP) / name).touch()
        remove(host, root, SHOP)
    newer = work_in(host, root, SHOP)

    with pytest.raises(WorkspaceError, match=f"has a newer workspace, {newer}.*copy what you need from {root}/.lorenz"):
        bring_back(host, root, SHOP)
    shutil.rmtree(newer)

    assert bring_back(host, root, SHOP) == bring_back(host, root, SHOP) == newer
    assert sorted(os.listdir(newer)) == ["second", "shop"]


def test_a_restored_folder_is_spared_by_the_sweep_for_a_while(host, root, pass_days):
    work_in(host, root, SHOP)
    remove(host, root, SHOP)
    bring_back(host, root, SHOP)

    pass_days(6)
    assert list_owned(host, str(root), "shop", 7) == []
    pass_days(2)
    assert list_owned(host, str(root), "shop", 7) == [OwnedFolder(SHOP, "ENG-1")]
    assert list_owned(host, str(root), "shop", 0) == []


def test_only_our_folders_are_deleted_when_their_time_is_up(host, root, tmp_path, pass_days):
    cache = work_in(host, root, SHOP) / "cache"
    (cache / "module").mkdir(parents=True)
    (tmp_path / "kept").mkdir(0o500)
    (cache / "link").symlink_to(tmp_path / "kept")
    (cache / "module").chmod(0)
    cache.chmod(0o500)
    remove(host, root, SHOP)
    for owner, identifier in ((BLOG, "B-1"), (SHOP, "ENG-2")):
        work_in(host, root, owner, identifier)
        remove(host, root, owner, identifier)
        pass_days(4)

    purge(host, str(root), "shop", 0)
    assert removed_names(root) == ["B-1", "ENG-1", "ENG-2"]
    purge(host, str(root), "shop", 7)
    assert removed_names(root) == ["B-1", "ENG-2"]
    assert (tmp_path / "kept").stat().st_mode & 0o777 == 0o500


def test_a_disk_that_is_nearly_full_costs_the_oldest_first(host, root):
    for owner, identifier in ((BLOG, "B-1"), (SHOP, "Z-1"), (SHOP, "M-1"), (SHOP, "A-1")):
        work_in(host, root, owner, identifier)
        remove(host, root, owner, identifier)
    host.disk_space = lambda _: FULL if len(removed_names(root)) > 3 else ROOMY

    work_in(host, root, SHOP)
    assert removed_names(root) == ["A-1", "B-1", "M-1"]
    remove(host, root, SHOP)
    assert removed_names(root) == ["A-1", "B-1", "ENG-1"]


def test_a_folder_that_cannot_be_deleted_is_reported_and_holds_up_no_other(host, root, pass_days):
    for identifier in ("ENG-1", "ENG-2"):
        (work_in(host, root, SHOP, identifier) / identifier).touch()
        remove(host, root, SHOP, identifier)
    pass_days(8)
    delete = host.remove

    def refuse_the_first(path):
        if Path(path, "folder/ENG-1").exists():
            raise PermissionError(f"Permission denied: {path}")
        delete(path)

    host.remove = refuse_the_first
    with pytest.raises(WorkspaceError, match=r"could not delete the removed workspaces.*Permission denied"):
        purge(host, str(root), "shop", 7)
    assert (len(removed_names(root)), bring_back(host, root, SHOP)) == (1, None)
    host.remove = delete
    purge(host, str(root), "shop", 7)
    assert removed_names(root) == []


class KilledError(BaseException):
    pass


class DyingHost:
    """It gets a number of changes done, and none after that."""

    def __init__(self, host, changes):
        self._host, self._left = host, changes

    def __getattr__(self, name):
        self._left -= name in ("make_new_folder", "write", "rename", "remove")
        if self._left < 0:
            raise KilledError
        return getattr(self._host, name)


@pytest.mark.parametrize("has_rival", [False, True])
@pytest.mark.parametrize("action", [remove, bring_back])
def test_a_kill_at_any_step_loses_nothing(host, root, monkeypatch, action, has_rival):
    monkeypatch.setattr(issue_folder, "ABANDONED_LOCK_SECONDS", 0.01)
    for changes in itertools.count():
        here = root / str(changes)
        work_in(host, here, SHOP)
        (here / ".lorenz/workspaces/ENG-1/baseline").touch()
        if action is bring_back:
            remove(host, here, SHOP)
        try:
            action(DyingHost(host, changes), here, SHOP)
            break
        except KilledError:
            rival = has_rival and work_in(host, here, BLOG)
        action(host, here, SHOP)

        restored = bring_back(host, here, SHOP)
        assert os.listdir(restored) == ["shop"]
        assert (here / ".lorenz/workspaces" / restored.name / "baseline").exists()
        assert not rival or os.listdir(rival) == ["blog"]
    assert changes >= 5


def git(folder, *words):
    command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com", "-C", folder, *words]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize("meanwhile", ["nothing", "pruned", "name taken", "pruned and name taken"])
def test_git_worktrees_work_again_after_a_restore(host, root, tmp_path, meanwhile):
    source = tmp_path / "the source"
    git(tmp_path, "init", source)
    git(source, "commit", "--allow-empty", "-m", "Start")
    folder = work_in(host, root, SHOP)
    git(source, "worktree", "add", "-b", "outer", folder / "app")
    git(folder, "clone", source, "clone")
    git(folder / "clone", "worktree", "add", "-b", "inner", folder / "side")
    for name in ("app", "side"):
        (folder / name / "staged").touch()
        git(folder / name, "add", "staged")

    remove(host, root, SHOP)
    if "pruned" in meanwhile:
        git(source, "worktree", "prune")
    if "name taken" in meanwhile:
        git(source, "worktree", "add", "--force", "-b", "rival", work_in(host, root, BLOG) / "app")
    restored = bring_back(host, root, SHOP)
    git(source, "worktree", "prune")

    assert git(restored / "app", "status", "-sb") == "## outer\nA  staged\n"
    assert git(restored / "side", "status", "-sb") == "## inner\nA  staged\n"
    assert f"worktree {restored}/app\n" in git(source, "worktree", "list", "--porcelain")
    if "name taken" in meanwhile:
        assert git(root / "ENG-1/app", "status", "-sb") == "## rival\n"


def test_a_git_file_that_names_some_other_folder_gets_nothing_copied_or_written(host, root, tmp_path):
    (tmp_path / "other").mkdir()
    (work_in(host, root, SHOP) / ".git").write_text(f"gitdir: {tmp_path}/other\n")

    remove(host, root, SHOP)
    assert not list(root.rglob("linked-worktrees"))
    bring_back(host, root, SHOP)

    assert os.listdir(tmp_path / "other") == []


def test_the_shared_root_is_never_removed(host, root):
    work_in(host, root, Owner("shop", "2"))

    with pytest.raises(WorkspaceError, match="refusing to remove workspace root"):
        remove(host, root, SHOP, None)
    assert bring_back(host, root, SHOP, None) is None


def test_a_removal_reads_nothing_of_the_folders_that_were_removed_before(host, root, monkeypatch):
    for identifier in ("ENG-1", "ENG-2"):
        work_in(host, root, SHOP, identifier)
    remove(host, root, SHOP)
    read, paths = host.read, []
    monkeypatch.setattr(host, "read", lambda path: paths.append(path) or read(path))
    remove(host, root, SHOP, "ENG-2")
    assert paths and not [path for path in paths if "/removed/" in path]
