"""`lorenz attach`, on a terminal."""

import json
import signal
import termios

import pytest

from lorenz.sandbox.kernel import MOVES_ABI, landlock_abi
from tests.support.agents import published
from tests.support.projects import listed, project, reaches, workspace_of
from tests.support.repos import git
from tests.support.rig import alive, until
from tests.support.scripted_model import ScriptedModel
from tests.support.sshd import Sshd
from tests.support.window import Window

DELIVERY = {"delivery": {"via": "merge"}}


def shell(rig, name):
    window = Window(rig, "attach", name, "--shell")
    window.see("is held while you are in")
    until("the terminal is raw", lambda: termios.tcgetattr(window.keyboard) != window.modes)
    window.type("echo ready-$((1 + 1))\r")
    window.see("ready-2")
    return window


def leave(window):
    window.type("exit\r")
    assert window.process.wait(60) == 0, window.text()
    assert termios.tcgetattr(window.keyboard) == window.modes


def test_a_person_takes_a_working_agents_place_in_its_sandbox(make_rig):
    rig = project(make_rig, {"trackers": {"board": {"api_key": "$BOARD_KEY"}}})
    rig.env["BOARD_KEY"] = "hunter2-hunter2"
    rig.journal = rig.home / "probe" / "journal"  # So that the rest of the project need not be open to the agent.
    rig.journal.parent.mkdir()
    rig.journal.touch()
    rig.configure(rig.config | {"sandbox": {"write": [str(rig.journal.parent)]}})
    name = rig.issue(1, "wait never")
    rig.serve()
    agent = until("it works", lambda: rig.events("waiting"))[0]["pid"]
    assert "--shell` opens a shell in" in rig.run("attach", name).stderr
    assert "needs a terminal" in rig.run("attach", name, "--shell").stderr and alive(agent)

    window = shell(rig, name)
    assert not alive(agent) and len(rig.events("prompt")) == 1
    Window(rig, "attach", name, "--shell").see("Another `lorenz attach` has BOARD-1")
    termios.tcsetwinsize(window.keyboard, (33, 111))
    window.type(
        'until [ "$(stty size)" = "33 111" ]; do sleep .1; done; setsid sh -c \'echo $$ > left; exec sleep 99\'\r'
    )
    window.type(f'cat {rig.workflow}; echo "key=[$BOARD_KEY]"\r')
    window.see("key=[]")
    assert window.shows("Permission denied") == (landlock_abi() >= MOVES_ABI)
    left = workspace_of(rig, name) / "left"
    leftover = int(until("a process is left behind", lambda: left.exists() and left.read_text()))
    leave(window)

    assert not alive(leftover)
    until("the agent is told", lambda: any("A person has been working" in it["text"] for it in rig.events("prompt")))
    assert len(rig.events("session/new")) == 1 and "failed" not in [run["outcome"] for run in rig.runs()]


@pytest.mark.parametrize("where", ["here", pytest.param("over ssh", marks=pytest.mark.ssh)])
def test_work_in_review_goes_back_to_its_agent_only_if_it_was_changed(make_rig, request, where):
    rig = project(make_rig, DELIVERY | {"hooks": {"verify": "touch litter"}})
    if where == "over ssh":
        sshd = Sshd().__enter__()
        request.addfinalizer(lambda: sshd.__exit__(None, None, None))
        rig.env["LORENZ_SSH_CONFIG"] = str(sshd.client_config)
        rig.config["workspace"]["root"] = "~/work"
        rig.configure(rig.config | {"worker": {"ssh_hosts": [sshd.destination]}})
    name = rig.issue(1, "once commit echo agent > new", "submit")
    rig.serve()
    first = reaches(rig, name, "review")["commit"]

    leave(shell(rig, name))
    assert listed(rig, name)["phase"] == "review" and not rig.logged("message_queued")

    window = shell(rig, name)
    window.type("echo person >> new; echo edited-$?\r")
    window.see("edited-0")
    window.process.send_signal(signal.SIGHUP)  # As when its window is closed.
    second = until("a new submission", lambda: (it := reaches(rig, name, "review")["commit"]) != first and it, 60)
    assert git(rig.repo, "show", f"{second}:new") == "agent\nperson"


@pytest.mark.agents
@pytest.mark.skipif(landlock_abi() < MOVES_ABI, reason="without Landlock, each agent asks other questions")
@pytest.mark.parametrize("family", ["claude", "codex"])
def test_the_agents_own_program_goes_on_with_the_runs_conversation_and_hands_it_back(make_rig, family):
    submit = {"tool": "lorenz_submit", "arguments": {"summary": "Done."}}
    scripts = {
        "typed by hand": [{"shell": "echo second > result.txt"}, {"text": "Heard you."}],
        "A person has been working": [submit, {"text": "Submitted again."}],
        "Write the result": [{"shell": "echo first > result.txt"}, submit, {"text": "Submitted by the run."}],
    }
    agents = {"agent": {"kind": family}, "agents": {family: {"bridge_command": published.command(family)}}}
    rig = project(make_rig, DELIVERY | agents)
    with ScriptedModel(scripts) as model:
        rig.env = published.environment(family, rig.home, model.url)
        rig.env |= {"HTTPS_PROXY": model.url, "NO_PROXY": "127.0.0.1"}  # So that no look for news goes further.
        # As after a person's first use of Claude.
        known = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["dummy"]}}
        (rig.home / ".claude.json").write_text(json.dumps(known))
        name = rig.issue(1, title="Write the result")
        rig.serve()
        first = reaches(rig, name, "review")["commit"]

        window = Window(rig, "attach", name)
        # Codex first asks whether to trust the folder.
        until("the run's conversation", lambda: window.shows("Submitted by the run.") or window.type("\r"), 60, 0.5)
        window.type("typed by hand")
        window.see("typed by hand")
        until("it is sent and allowed", lambda: window.shows("Heard you.") or window.type("\r"), 60, 0.5)
        until("it exits", lambda: window.process.poll() is not None or window.type("\x04"), 60, 0.3)
        assert window.process.returncode == 0, window.text()

        until("a new submission", lambda: reaches(rig, name, "review")["commit"] != first, 90)
        last = json.dumps([request for request in model.requests if request.get("tools")][-1])
        assert all(text in last for text in ("Write the result", "typed by hand", "Heard you.", "A person has been"))
