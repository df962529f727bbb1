import subprocess
import sys

import pytest

from lorenz import __version__
from lorenz.cli.commands import COMMANDS, load_command


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(quick_rig, monkeypatch, command):
    monkeypatch.setattr(load_command(command), "_help_option", None)  # click keeps that of an earlier test's call.
    ran = quick_rig().run(command, "-h")
    assert (ran.returncode, ran.stderr) == (0, "")
    assert ran.stdout.startswith(f"Usage: lorenz {command} ")


def test_help_lists_the_commands_without_loading_them():
    command = [sys.executable, "-X", "importtime", "-m", "lorenz", "--help"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(f" {name} " in ran.stdout for name in COMMANDS)
    loaded = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"tornado", "zmq", "liquid", "jinja2", "yaml", "psutil", "msgspec", "difflib"}


def test_version(quick_rig):
    assert quick_rig().run("--version").stdout == f"lorenz {__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--x"], "Unknown option: --x"),
        (["--dryrun"], "Did you mean --dry-run?"),
        (["--port", "-1"], "--port must be a non-negative integer"),
        (["--port", "65536"], "--port must be at most 65535"),
        (["stauts"], "Did you mean `lorenz status`?"),
        (["--once", "doctor"], "The command comes before its options"),
        (["runs", "--limit", "0"], "--limit must be a positive integer"),
        (["runs", "--url", "http://"], "--url must look like"),
        (["stop", "--drain", "--keep-runs"], "Choose one"),
        (["ps", "a.md", "--workflow", "b.md"], "Name the workflow once"),
    ],
)
def test_a_mistake_is_a_message_and_exit_1(quick_rig, arguments, message):
    ran = quick_rig().run(*arguments)
    assert (ran.returncode, ran.stdout) == (1, "")
    assert message in ran.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["elsewhere.md"], "missing_workflow_file: "), (["--feature", "nope"], "lorenz flags: 1 problem(s):")],
)
def test_a_daemon_that_cannot_start_says_why(make_rig, arguments, message):
    ran = make_rig().run(*arguments)
    assert (ran.returncode, ran.stdout) == (1, "")
    assert ran.stderr.startswith(message)


def test_a_file_named_like_a_command_is_a_workflow(make_rig):
    rig = make_rig()
    (rig.root / "stat").write_text("---\n[\n---\n")
    assert "workflow_parse_error" in rig.run("stat").stderr
