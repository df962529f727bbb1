"""An issue's files reach its workspace, and its images the prompt."""

import base64
import os
import random
from pathlib import Path

import pytest

from lorenz.model.attachments import CHUNK_BYTES, MAX_FILE_BYTES, MAX_FILES
from tests.support.attachments import CONFIG, attach, png
from tests.support.fleet import WorkerAgent, agent_config
from tests.support.repos import make_repo
from tests.support.rig import free_port, merged, until

LOG = random.Random(1).randbytes(2 * CHUNK_BYTES + 7)


def files_in(prompt):
    folder = Path(prompt["cwd"], ".lorenz/attachments")
    return {path.name[9:]: path.read_bytes() for path in folder.glob("[!.]*") if f"/{path.name}`" in prompt["text"]}


def images_in(prompt):
    return [(image["mimeType"], base64.b64decode(image["data"])) for image in prompt["images"]]


def prompt_number(rig, number):
    return until(f"prompt {number}", lambda: rig.events("prompt")[number - 1 :], 60)[0]


def test_files_come_with_the_task_and_with_later_messages_and_stay_out_of_git(make_rig, tmp_path):
    rig = make_rig(merged(CONFIG, {"workspace": {"repo": str(make_repo(tmp_path / "repo"))}}))
    name = rig.issue(1, "sh git status --porcelain", "wait go", "turn", "wait end")
    attach(rig, name, "Bildschirm foto ü.jpg", png())
    attach(rig, name, "..|..|$(touch pwned).log", LOG)
    attach(rig, name, "empty", b"")
    attach(rig, name, "fake.png", b"<html>")
    attach(rig, name, "film.mov", bytes(MAX_FILE_BYTES + 1))
    (rig.home / ".bash_profile").write_text("set -o noclobber\n")
    attach(rig, "BOARD-2", "other.txt", b"another issue's")
    rig.serve()

    first = prompt_number(rig, 1)
    wanted = {"Bildschirm_foto_ü.jpg": png(), "touch_pwned_.log": LOG, "empty": b"", "fake.png": b"<html>"}
    assert files_in(first) == wanted
    assert len(list(Path(first["cwd"], ".lorenz/attachments").iterdir())) == len(wanted) + 1  # And .gitignore.
    assert images_in(first) == [("image/png", png())]
    assert "- film.mov: not fetched: it is larger than 25 MiB" in first["text"]
    assert until("git's word", lambda: rig.events("sh"))[0]["said"] == ""

    attach(rig, name, "after.png", png(9))
    assert rig.run("say", name, "It now looks like this").returncode == 0
    rig.open_gate("go")

    second = prompt_number(rig, 2)
    assert (files_in(second), images_in(second)) == ({"after.png": png(9)}, [("image/png", png(9))])
    assert "It now looks like this" in second["text"]
    assert base64.b64encode(png()).decode() not in rig.trace(name)
    assert "a file of the issue was not fetched: film.mov" in rig.trace(name)


def test_a_listing_that_failed_is_tried_again_and_too_many_files_are_owned_up_to(make_rig):
    rig = make_rig(CONFIG)
    name = rig.issue(1, "wait go", "turn", "wait end")
    (rig.root / "files").mkdir()
    (rig.root / "files" / name).write_text("the storage is down")
    rig.serve()
    prompt_number(rig, 1)
    assert "the issue's files could not be listed: the storage is down" in rig.trace(name)

    (rig.root / "files" / name).unlink()
    for number in range(MAX_FILES + 2):
        attach(rig, name, f"{number:02}.png", png(number))
    rig.open_gate("go")

    second = prompt_number(rig, 2)
    assert (len(files_in(second)), len(second["images"])) == (MAX_FILES, 10)
    assert f"- 2 more: not fetched: a run gets at most {MAX_FILES} files" in second["text"]


def test_no_file_is_written_through_a_link_in_the_workspace(make_rig):
    rig = make_rig(merged(CONFIG, {"hooks": {"after_create": "mkdir ../elsewhere; ln -s ../elsewhere .lorenz"}}))
    attach(rig, rig.issue(1, "wait end"), "notes.txt", b"text")
    rig.serve()

    assert "notes.txt: not fetched: it could not be written" in prompt_number(rig, 1)["text"]
    assert not list((rig.workspaces / "elsewhere").iterdir())


def test_a_cancel_does_not_wait_for_a_download(make_rig):
    rig = make_rig(CONFIG)
    name = rig.issue(1, "wait end")
    (rig.root / "files" / name).mkdir(parents=True)
    os.mkfifo(pipe := rig.root / "files" / name / "slow.log")
    rig.serve()

    with pipe.open("wb"):  # It opens once the Tracker reads.
        assert rig.run("cancel", name).returncode == 0
        until("the run ends", lambda: [run for run in rig.runs() if run["outcome"] == "canceled"])
    assert not rig.events("prompt")


def test_a_turn_that_its_image_fails_is_taken_again_without_it(make_rig):
    rig = make_rig(CONFIG)
    name = rig.issue(1, "once refuse Could not process image", "wait end")
    attach(rig, name, "cut.png", png()[:30])
    rig.open_gate("end")
    rig.serve()

    first, second = prompt_number(rig, 1), prompt_number(rig, 2)
    assert (len(first["images"]), second["images"], second["text"]) == (1, [], first["text"])
    assert "a turn with the images cut.png failed" in rig.trace(name) and len(rig.logged("run_started")) == 1


@pytest.mark.slow
def test_they_reach_a_worker_agent(make_rig):
    rig = make_rig(agent_config(f"127.0.0.1:{free_port()}", CONFIG))
    worker = WorkerAgent(rig, "near")
    worker.start()
    name = rig.issue(1, "wait end")
    attach(rig, name, "build.log", LOG)
    attach(rig, name, "shot.png", png())
    rig.serve()

    prompt = prompt_number(rig, 1)
    assert prompt["cwd"].startswith(str(worker.home))
    assert (files_in(prompt), len(prompt["images"])) == ({"build.log": LOG, "shot.png": png()}, 1)
