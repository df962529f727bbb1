import json
import subprocess
from pathlib import Path

import pytest

from lorenz.model.traces import usual_trace_folder
from lorenz.skills import SKILLS
from tests.support.rig import until

ESCAPES = "\x1b]0;owned\x07\x1b[2J\x9b2J"


def shown(ran):
    assert ran.returncode == 0, ran.stderr
    assert not {"\x1b", "\x07", "\x9b"} & {*ran.stdout, *ran.stderr}
    return ran.stdout


def completions(rig, line):
    script = f"""eval "$(lorenz completion bash)"; COMP_WORDS=({line}); COMP_CWORD={len(line.split()) - 1}
    _lorenz_completion lorenz; echo "${{COMPREPLY[@]}}" """
    environment = rig.env | {"PATH": f"{Path(rig.lorenz).parent}:{rig.env['PATH']}"}
    return subprocess.check_output(["bash", "-c", script], cwd=rig.root, env=environment, text=True).split()


@pytest.mark.parametrize("flags", [(), ("--no-dashboard",)])
def test_an_operator_follows_an_issue_and_reads_it_after_the_daemon_is_gone(quick_rig, flags):
    rig = quick_rig()
    name = rig.issue(1, f"say Reading{ESCAPES}", "work", "wait go", "turn", "wait never", title=f"Fix{ESCAPES}")
    rig.start(*flags)
    until("an agent", lambda: rig.events("waiting"))
    followed = rig.root / "followed"
    with followed.open("w") as output:
        follower = subprocess.Popen([rig.lorenz, "logs", "board-1", "-f"], cwd=rig.root, env=rig.env, stdout=output)
    until("the transcript so far", lambda: "make test" in followed.read_text())

    assert "running: run-1" in shown(rig.run("why", "board-1"))
    assert "run-1" in shown(rig.run("say", name, "use", "v2"))
    rig.open_gate("go")
    until("the message in the transcript", lambda: "use v2" in followed.read_text())
    assert followed.read_text().count("make test") <= 2 and "\x1b" not in followed.read_text()

    workspace, saved = rig.workspaces / name, usual_trace_folder(rig.home / ".lorenz/issues", name).patch(0)
    (workspace / "new.txt").write_text(f"hello{ESCAPES}\n")
    assert r"+hello\x1b]0;owned" in shown(rig.run("diff", name))

    mistyped = rig.run("cancel", "BORD-1")
    assert (mistyped.returncode, mistyped.stderr) == (
        1,
        "The tracker has no issue BORD-1 for this workflow. Did you mean BOARD-1?\n",
    )
    assert json.loads(rig.run("approve", name, "--json").stdout)["error"]["code"] == "refused"
    assert "parked" in shown(rig.run("cancel", name))
    assert json.loads(shown(rig.run("pause", "--json")))["ok"]
    assert "lorenz resume" in shown(rig.run("why"))
    assert completions(rig, "lorenz retry bo") == [name]
    rig.set_status(name, "Done")
    until("the cleanup", lambda: not workspace.exists())
    shown(rig.run("stop"))
    assert follower.poll() is None
    follower.terminate()
    follower.wait()

    assert rig.run("why", name).stderr.startswith("daemon_not_running")
    assert "Reading" in shown(rig.run("logs", "board-1"))
    events = shown(rig.run("logs", name, "--events"))
    assert "issue_parked" in events and events.count("session_started") == 1
    assert len(json.loads(rig.run("logs", "--limit", "3", "--json").stdout)["events"]) == 3
    saved.with_suffix(".note").write_text("It is on a branch.\n")
    [slot] = json.loads(rig.run("diff", "board-1", "--json").stdout)["slots"]
    assert (slot["live"], slot["note"], "+hello" in slot["patch"]) == (False, "It is on a branch.", True)
    assert "Did you mean BOARD-1?" in rig.run("diff", "1").stderr


def test_completion_and_usage_need_no_daemon(quick_rig):
    rig = quick_rig()
    assert completions(rig, "lorenz res") == ["restore", "resume", "restart"]
    assert completions(rig, "lorenz logs --fo") == ["--follow"]
    assert completions(rig, "lorenz --no-t") == ["--no-tui"]
    assert completions(rig, "lorenz why B") == []
    assert "lorenz why" in rig.run("whi").stderr
    assert "empty" in rig.run("cancel", " ").stderr


def test_init_copies_the_skills_and_keeps_an_edited_one(quick_rig):
    rig = quick_rig()
    rig.workflow.unlink()
    shown(rig.run("init", "--skills", "--agent", "codex"))
    assert "[ok] skill_lorenz_commit" in rig.run("doctor").stdout
    for name in SKILLS:
        assert (rig.root / "skills" / name / "SKILL.md").read_text().startswith(f"---\nname: {name}\ndescription: ")
    edited = rig.root / "skills/lorenz-land/SKILL.md"
    edited.write_text("ours")
    rig.workflow.write_text("ours")
    shown(rig.run("init", "--skills"))
    assert edited.read_text() == rig.workflow.read_text() == "ours"
