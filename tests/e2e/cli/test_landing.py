"""`lorenz land`, `rework` and `list` on a daemon with `delivery`."""

import json
import signal
import subprocess

import pytest

from lorenz.web.views.withholding import WITHHELD
from tests.support.projects import as_json, listed, project, reaches
from tests.support.repos import git
from tests.support.rig import until

DELIVERY = {"delivery": {"via": "merge"}}


@pytest.mark.core
def test_all_that_waits_lands_and_a_misspelt_name_approves_nothing(quick_rig):
    rig = project(quick_rig, DELIVERY)
    names = [rig.issue(number, f"commit seq 3 > file{number}", f"submit Adds file {number}.") for number in (1, 2)]
    rig.serve()
    for name in names:
        until("it is known to merge", lambda name=name: reaches(rig, name, "review")["merges_cleanly"])
    shown = rig.run("list").stdout
    assert "1 file +3 -0, merges cleanly" in shown and "Summary: Adds file 2." in shown
    assert "`lorenz land --all` lands the work" in shown

    misspelt = rig.run("land", "BOARD-1", "BORD-2")
    assert misspelt.returncode == 1 and "Did you mean BOARD-2?" in misspelt.stderr
    stale = rig.run("land", "board-1", "--commit", "0000000")
    assert stale.returncode == 1 and "refused" in stale.stdout
    for body in ({}, {"issues": names, "all": True}, {"issues": names, "commit": "abcdef"}, {"all": True, "slot": -1}):
        assert rig.http("/api/v1/land", body)[0] == 400
    assert [listed(rig, name)["approved_by"] for name in names] == [None, None]

    reply = as_json(rig, "land", "--all")
    assert {each["identifier"]: each["outcome"] for each in reply["issues"]} == dict.fromkeys(names, "landed")
    assert git(rig.repo, "rev-parse", "main") in [each["landed"]["commit"] for each in reply["issues"]]
    assert listed(rig, "BOARD-1")["change"] == {"files": 1, "added": 3, "removed": 0}
    assert as_json(rig, "land", "BOARD-1")["issues"][0]["outcome"] == "landed"
    assert rig.run("land", "--all").stdout == "No work waits for review.\n"


def test_a_landing_that_is_held_says_so_and_goes_on_when_the_way_is_clear(quick_rig):
    rig = project(quick_rig, DELIVERY)
    name = rig.issue(1, "commit echo agent > notes.txt", "submit")
    rig.serve()
    reaches(rig, name, "review")
    (rig.repo / "notes.txt").write_text("mine")

    held = rig.run("land", name)
    assert held.returncode == 1 and "notes.txt" in held.stdout and "It stays approved" in held.stdout
    assert "landing_held: BOARD-1 cannot land" in rig.run("why").stdout
    (rig.repo / "notes.txt").unlink()
    assert rig.run("land", name).returncode == 0


def test_the_wait_outlasts_the_daemon_and_ctrl_c_ends_only_the_wait(make_rig):
    rig = project(make_rig, DELIVERY)
    shut = rig.root / "shut"
    rig.configure(rig.config | {"hooks": {"verify": f"while [ -e {shut} ]; do sleep .1; done"}})
    names = [rig.issue(number, f"commit touch file{number}", "submit") for number in (1, 2)]
    rig.serve()
    for name in names:
        reaches(rig, name, "review")
    shut.touch()

    def waiting():
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen([rig.lorenz, "land", *names], cwd=rig.root, env=rig.env, **streams)
        assert any("merge queue" in line or "being checked" in line for line in process.stdout)
        return process

    impatient, patient = waiting(), waiting()
    impatient.send_signal(signal.SIGINT)
    assert "stays approved" in impatient.communicate()[1] and impatient.returncode == 130
    rig.daemon.kill()
    rig.daemon.wait()
    rig.serve()
    shut.unlink()
    assert patient.communicate(timeout=60)[0].endswith("2 of 2 landed.\n") and patient.returncode == 0


def test_what_agents_and_people_wrote_needs_the_token(quick_rig):
    verdict = json.dumps({"verdict": "changes", "notes": "private notes"})
    review = {"agent": "probe", "prompt": f"@probe tool lorenz_verdict {verdict}"}
    rig = project(quick_rig, {"delivery": {"max_rounds": 1}, "review": review})
    work = rig.issue(1, "commit date +%N > new", "submit private summary")
    asker = rig.issue(2, 'once tool lorenz_ask {"question": "private question"}')
    rig.serve()

    def leaks():
        return [route for route in ("tasks", "state") if "private" in str(rig.http(f"/api/v1/{route}", headers={})[1])]

    row = reaches(rig, work, "parked")
    assert (row["summary"], row["verdict"], row["notes"]) == ("private summary", "changes", "private notes")
    assert reaches(rig, asker, "asking")["question"] == "private question"
    assert not leaks() and WITHHELD in str(rig.http("/api/v1/tasks", headers={})[1])
    assert "a question on BOARD-2" in rig.run("why").stdout
    assert "probe (reviewer)" in rig.run("runs").stdout
    assert [each["slot"] for each in as_json(rig, "diff", work)["slots"]] == [0]

    rig.run("pause")
    assert rig.run("rework", work, "private", "wish").returncode == 0
    reaches(rig, work, "queued")
    assert not leaks()
    rig.run("resume")
    until("the agent hears it", lambda: any("private wish" in turn["text"] for turn in rig.events("prompt", work)))
