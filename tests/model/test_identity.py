"""Real folders are moved, copied and cleaned. `start` does what a daemon does first, and `key` what a reader does."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from lorenz.ledger.registration import register
from lorenz.model.identity import Inode, Location, Registration, choose_key, locate, marker_file
from lorenz.model.state_paths import StatePaths

NAME = "WORKFLOW.md"
either_order = pytest.mark.parametrize("order", [1, -1])


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


@pytest.fixture
def original():
    """The key of the project in `a`."""
    return start(create("a"))


@pytest.fixture
def other_disk(tmp_path):
    if not os.path.isdir("/dev/shm") or os.stat("/dev/shm").st_dev == tmp_path.stat().st_dev:
        pytest.skip("there is no second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield folder


@pytest.fixture
def birth_times(tmp_path):
    if not locate(tmp_path / NAME).folder.born_ns:
        pytest.skip("this file system keeps no birth times")


def sh(command):
    subprocess.run(command, shell=True, check=True, capture_output=True)


def create(folder, name=NAME):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, name).write_text("Work.")
    return folder


def key(folder, name=NAME):
    return StatePaths(Path(folder, name).resolve()).key


def start(folder, name=NAME):
    expected = key(folder, name)
    assert register(Path(folder, name).resolve()).key == expected == key(folder, name)
    return expected


def start_both(order, *folders):
    keys = {folder: start(folder) for folder in folders[::order]}
    assert all(key(folder) == keys[folder] for folder in folders)
    return [keys[folder] for folder in folders]


def test_a_project_of_the_last_release_keeps_its_key_and_can_then_be_moved(home):
    old = hashlib.sha256(os.fsencode(Path(create("a"), NAME).resolve())).hexdigest()
    (home / ".lorenz/state" / old).mkdir(parents=True)
    assert start("a") == old
    sh("mv a b")
    assert start("b") == old


def test_a_reader_finds_a_moved_project_and_writes_nothing(original, tmp_path):
    sh("mv a b; cp -a b c; mkdir d")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    assert key("b") == original and len({key("b"), key("c"), key("d")}) == 3
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_a_move_to_another_disk_and_back(original, other_disk):
    sh(f"mv a {other_disk}/a")
    assert start(f"{other_disk}/a") == original
    sh(f"cp -a {other_disk}/a copy")
    assert key("copy") != original
    sh(f"mv {other_disk}/a b")
    assert start("b") == original


@either_order
@pytest.mark.parametrize(
    ("commands", "project", "other"),
    [
        ("cp -a a b", "a", "b"),
        ("cp -al a b", "a", "b"),
        ("cp -a a b; rm -r a/.lorenz", "a", "b"),
        ("cp -a a b; mv a c", "c", "b"),
        ("mv a b; cp -a b a", "b", "a"),
        (f"mv a b; mkdir a; touch a/{NAME}", "b", "a"),
        (f"cp -a a b; rm -r a; mkdir a; touch a/{NAME}", "b", "a"),
    ],
)
def test_a_copy_or_a_new_project_at_the_old_path_is_another_whichever_starts_first(
    original, birth_times, order, commands, project, other
):
    sh(commands)
    ours, theirs = start_both(order, project, other)
    assert ours == original != theirs


def test_a_copy_that_has_started_stays_itself_when_the_original_is_deleted(original):
    sh("cp -a a b")
    copy = start("b")
    sh("rm -r a")
    assert start("b") == copy != original
    sh("cp -a b a; rm -r b")
    assert start("a") == copy


def test_a_new_folder_that_gets_a_deleted_ones_inode_number_is_another_project(original, birth_times):
    shutil.rmtree("a")
    assert start(create("b")) != original


def test_git_clean_keeps_the_project_also_before_a_move_and_a_clone_is_another(original, birth_times):
    sh("cd a && git init -q && git add -A && git -c user.name=A -c user.email=a@example.com commit -qm Start")
    sh("git clone -q a clone; git -C a clean -fdx")
    assert not Path("clone/.lorenz").exists() and not Path("a/.lorenz").exists()
    assert key("a") == original
    sh("mv a b")
    assert start("b") == original != start("clone")


def test_a_folder_that_takes_no_marker_can_be_moved_on_its_disk(birth_times):
    Path(create("a"), ".lorenz").touch()  # Unlike a mode, this stops root too.
    original = start("a")
    sh("mv a b")
    assert start("b") == original != start(create("a"))


def test_two_workflows_in_one_folder_are_two_projects(original):
    second = start(create("a", "OTHER.md"), "OTHER.md")
    sh("cp -a a b; rm -r a")
    assert (start("b"), start("b", "OTHER.md")) == (original, second) and second != original


def test_a_link_to_a_workflow_is_that_workflows_project(original):
    sh(f"mv a b; mkdir c; ln -s ../b/{NAME} c/LINK.md")
    assert start("c", "LINK.md") == original and not Path("c/.lorenz").exists()


def test_a_marker_that_this_home_does_not_know_counts_for_nothing(original, monkeypatch, tmp_path):
    sh("mv a b")
    monkeypatch.setenv("HOME", str(tmp_path / "another"))
    assert start("b") != original
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert start("b") == original


@pytest.mark.parametrize("damage", [b"", b"\xff\0", b"../../x", b"0" * 64])
@pytest.mark.parametrize("file", ["marker", "registration"])
def test_a_damaged_marker_or_registration_is_mended(original, home, file, damage):
    registration = home / ".lorenz/state" / original / "project.json"
    (marker_file(Path("a", NAME)) if file == "marker" else registration).write_bytes(damage)
    assert start("a") == original
    sh("cp -a a b; rm -r a")
    assert start("b") == original


def test_a_worker_agents_key_is_its_paths_hash_also_beside_a_project(home):
    start(create(home))
    assert StatePaths(home / "worker").key == hashlib.sha256(os.fsencode(home / "worker")).hexdigest()


def test_a_project_in_an_image_is_the_same_in_the_next_container():
    known = [Registration("k", Location(b"/app/W.md", Inode(5, 1), root=Inode(2, 1)))]
    assert choose_key(Location(b"/app/W.md", Inode(6, 9), root=Inode(2, 9)), "", known, ()) == "k"
    assert choose_key(Location(b"/app/W.md", Inode(6, 9), root=Inode(2, 1)), "", known, ()) != "k"


def test_without_birth_times_an_inode_counts_only_at_its_own_path():
    known = [Registration("k", Location(b"/a/W.md", Inode(5, None)))]
    assert choose_key(Location(b"/a/W.md", Inode(5, None)), "", known, ()) == "k"
    assert choose_key(Location(b"/b/W.md", Inode(5, None)), "", known, ()) != "k"


def test_a_link_that_is_pointed_at_a_new_release_keeps_its_project_and_a_new_folder_behind_it_does_not(birth_times):
    def start_through_the_link():
        return register(Path("current", NAME).resolve(), os.path.abspath(f"current/{NAME}")).key

    create("one"), create("two")
    sh("ln -s one current")
    first = start_through_the_link()
    sh("ln -sfn two current")
    assert start_through_the_link() == key("two") == first != key("one")
    sh("mv two moved")
    create("two")
    assert start_through_the_link() != key("moved") == first
