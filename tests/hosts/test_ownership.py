import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from lorenz.hosts import issue_folder
from lorenz.hosts.ownership import claim_workspace, find_workspace, list_owned
from lorenz.hosts.workspace import WorkspaceError, prepare_workspace
from lorenz.model.workspaces import FormerUse, OwnedFolder, Owner
from tests.support.folders import BLOG, NOBODY, SHOP, location, work_in


def test_a_second_project_gets_a_suffix_and_keeps_it(host, root):
    shop, blog = work_in(host, root, SHOP), work_in(host, root, BLOG)

    assert shop == root / "ENG-1"
    assert blog.parent == root and blog.name.startswith("ENG-1-")
    assert (os.listdir(shop), os.listdir(blog)) == (["shop"], ["blog"])
    shutil.rmtree(shop)
    assert work_in(host, root, BLOG) == blog
    assert find_workspace(host, BLOG, location(root, slot=2), NOBODY) == (str(root), str(blog), f"{blog}/2")
    assert find_workspace(host, SHOP, location(root), NOBODY) is None


def test_every_card_that_has_had_a_number_gets_its_own_folder(host, root):
    owners = [Owner("shop", "1", generation) for generation in range(4)] + [Owner("shop", "2")]

    folders = [work_in(host, root, owner) for owner in owners]

    assert len(set(folders)) == 5
    assert [work_in(host, root, owner) for owner in owners] == folders


def test_projects_and_their_slots_claim_at_once(open_another, root):
    claimants = [(owner, slot, open_another()) for owner in (SHOP, BLOG, Owner("wiki", "1")) for slot in range(2)]
    together = threading.Barrier(len(claimants), timeout=60)

    def claim(claimant):
        owner, slot, host = claimant
        for number in range(5):
            together.wait()
            work_in(host, root, owner, f"ENG-{number}", slot)

    with ThreadPoolExecutor(len(claimants)) as pool:
        list(pool.map(claim, claimants))

    folders = list(root.glob("ENG-*"))
    assert len(folders) == 15
    for folder in folders:
        assert len(os.listdir(folder / "0")) == 1 and os.listdir(folder / "0") == os.listdir(folder / "1")
    assert os.listdir(root / ".lorenz/locks") == []


def test_a_claim_holds_its_name_before_and_during_set_up(host, root):
    paths = claim_workspace(host, SHOP, "ENG-1", location(root), None, NOBODY)
    others = [work_in(host, root, BLOG)]

    prepare_workspace(host, paths.root, paths.workspace, lambda _: others.append(work_in(host, root, Owner("w", "1"))))

    assert len({Path(paths.workspace), *others}) == 3


def test_a_lock_that_a_killed_job_left_is_taken_over(host, root, monkeypatch):
    monkeypatch.setattr(issue_folder, "ABANDONED_LOCK_SECONDS", 0.05)
    (root / ".lorenz/locks/ENG-1/taken").mkdir(parents=True)

    assert work_in(host, root, SHOP) == root / "ENG-1"
    assert os.listdir(root / ".lorenz/locks") == []


def test_a_deleted_folder_frees_its_name_and_passes_on_no_note(host, root):
    shutil.rmtree(work_in(host, root, SHOP))
    (root / ".lorenz/workspaces/ENG-1/baseline").touch()

    assert work_in(host, root, BLOG) == root / "ENG-1"
    assert os.listdir(root / ".lorenz/workspaces/ENG-1") == ["owner"]


@pytest.mark.parametrize("slot", ["", "/1"])
def test_a_folder_with_no_note_is_the_project_s_that_ran_in_it_last(host, root, tmp_path, slot):
    (root / "ENG-1/1").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path)
    linked = tmp_path / "link" / root.name
    ours, theirs = FormerUse(ours=(f"{root}/ENG-1{slot}",)), FormerUse(theirs=(f"{root}/ENG-1{slot}",))

    assert find_workspace(host, BLOG, location(linked), theirs) is None
    assert find_workspace(host, SHOP, location(linked), ours).folder == f"{linked}/ENG-1"
    assert not (root / ".lorenz").exists()
    assert work_in(host, linked, BLOG, former=theirs) != root / "ENG-1"
    assert work_in(host, linked, Owner("shop", "1", 1), former=ours) != root / "ENG-1"
    assert work_in(host, linked, SHOP, former=ours) == root / "ENG-1"
    assert sorted(os.listdir(root / "ENG-1")) == ["1", "shop"]


def test_a_folder_that_no_ledger_knows_is_not_swept_until_an_issue_has_run_in_it(host, root):
    (root / "ENG-1/mine").mkdir(parents=True)
    near_miss = FormerUse(ours=(f"{root}/ENG-10",))
    assert (find_workspace(host, SHOP, location(root), near_miss), list_owned(host, str(root), "shop", 7)) == (None, [])

    assert sorted(os.listdir(work_in(host, root, SHOP))) == ["mine", "shop"]
    assert list_owned(host, str(root), "shop", 7) == [OwnedFolder(SHOP, "ENG-1")]


def test_a_project_lists_its_own_folders_by_their_issues_identifiers(host, root):
    assert list_owned(host, str(root), "shop", 7) == []
    identifiers = {"..", "ENG-1", "a/b", "a_b"}
    work_in(host, root, BLOG)
    for identifier in identifiers:
        work_in(host, root, Owner("shop", identifier), identifier, 0)
    shutil.rmtree(work_in(host, root, SHOP, "ENG-2"))

    assert {*list_owned(host, str(root), "shop", 7)} == {OwnedFolder(Owner("shop", it), it) for it in identifiers}


def test_the_earlier_folder_is_used_while_it_exists_and_is_ours(host, root, tmp_path):
    old = tmp_path.resolve() / "old"
    (old / "ENG-1").mkdir(parents=True)
    earlier = location(old)

    assert work_in(host, root, SHOP, earlier=earlier, former=FormerUse(ours=(f"{old}/ENG-1",))) == old / "ENG-1"
    assert work_in(host, root, SHOP, earlier=earlier) == old / "ENG-1"
    assert work_in(host, tmp_path / "blog", BLOG, earlier=earlier).parent.name == "blog"
    shutil.rmtree(old)
    assert work_in(host, root, SHOP, earlier=earlier) == root / "ENG-1"
    assert work_in(host, root, SHOP, earlier=location("$NO_LONGER_SET")) == root / "ENG-1"
    assert not old.exists()


def test_a_copy_of_a_project_leaves_the_copied_folders_alone(host, root, tmp_path):
    work_in(host, root, SHOP)
    copy = shutil.copytree(root, tmp_path.resolve() / "copy")

    assert os.listdir(work_in(host, copy, BLOG)) == ["blog"]
    assert os.listdir(copy / "ENG-1") == ["shop"]


def test_a_shared_root_has_no_owner(host, root):
    shared = location(root, None)

    for owner in (SHOP, BLOG):
        assert claim_workspace(host, owner, "ENG-1", shared, None, NOBODY) == (str(root), None, str(root))
    assert find_workspace(host, SHOP, shared, NOBODY) == (str(root), None, str(root))


def test_a_damaged_note_is_named_and_its_folder_is_not_swept(host, root):
    work_in(host, root, SHOP)
    (root / ".lorenz/workspaces/ENG-1/owner").write_text("")

    with pytest.raises(WorkspaceError, match=r"ENG-1/owner is damaged.*Delete that file"):
        work_in(host, root, BLOG)
    assert list_owned(host, str(root), "shop", 7) == []


def test_a_folder_whose_note_was_deleted_goes_back_to_the_project_that_ran_in_it(host, root):
    shop, blog = work_in(host, root, SHOP), work_in(host, root, BLOG)
    shutil.rmtree(shop)
    shutil.rmtree(root / ".lorenz")

    assert work_in(host, root, BLOG, former=FormerUse(ours=(str(blog),))) == blog
    assert list_owned(host, str(root), "blog", 7) == [OwnedFolder(BLOG, "ENG-1")]


@pytest.mark.parametrize("link", ["ENG-1", ".lorenz"])
def test_a_claim_writes_through_no_symlink(host, root, tmp_path, link):
    (tmp_path / "outside").mkdir()
    root.mkdir()
    (root / link).symlink_to(tmp_path / "outside")

    with pytest.raises(WorkspaceError, match="unsafe symlink"):
        claim_workspace(host, SHOP, "ENG-1", location(root), None, NOBODY)
    assert os.listdir(tmp_path / "outside") == []


def test_lorenz_s_own_folders_are_closed_under_any_umask(no_umask, host, root):
    own = Path(host.expand("~/.lorenz"))
    for folder in (own, root, plain := root / "plain"):
        host.make_folders(str(folder))

    def set_up(path):
        assert host.spawn("mkdir made", path).wait(30) == 0

    for each in ("~/.lorenz/workspaces", root):
        paths = claim_workspace(host, SHOP, "ENG-1", location(each, slot=0), None, NOBODY)
        prepare_workspace(host, paths.root, paths.workspace, set_up)

    def modes(*folders):
        return {folder.stat().st_mode & 0o777 for folder in folders}

    default = own / "workspaces"
    assert modes(own, default, default / ".lorenz", default / "ENG-1", default / "ENG-1/0", root / ".lorenz") == {0o700}
    assert modes(root, root / "ENG-1", default / "ENG-1/0/made") == modes(plain) != {0o700}
