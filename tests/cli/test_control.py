import json
from types import SimpleNamespace
from unittest.mock import Mock

import click
import psutil
import pytest
from click.testing import CliRunner

from lorenz.cli import control, orphans
from lorenz.cli.client import ApiError


def test_a_restart_that_does_not_come_back_names_the_last_answer(monkeypatch):
    client = Mock(lock=None)
    client.get.side_effect = [{"owner_id": "old"}, ApiError("unauthorized", "the token is wrong")]
    monkeypatch.setattr(control, "connect", lambda **_: client)
    monkeypatch.setattr(control, "RESTART_SECONDS", -1)
    result = CliRunner().invoke(control.restart)
    assert result.exit_code == 1 and "restart_failed" in result.output and "the token is wrong" in result.output


def test_stop_does_not_wait_for_a_run_that_it_may_not_signal(monkeypatch, tmp_path):
    holder = Mock(pid=4242, send_signal=Mock(side_effect=psutil.AccessDenied))
    monkeypatch.setattr(orphans, "holders", lambda _lock: [holder])
    with pytest.raises(click.ClickException, match=r"run-7 \(pid 4242\) is another user's process"):
        orphans.stop_orphans([SimpleNamespace(folder=tmp_path / "run-7", lock=tmp_path / "lock")])


def test_with_no_daemon_each_command_says_so(quick_rig):
    rig = quick_rig()
    for command in ("status", "refresh", "stop"):
        ran = rig.run(command)
        assert (ran.returncode, ran.stdout.split(":")[0]) == (1, "daemon_not_running")
    assert json.loads(rig.run("status", "--json").stdout)["error"]["code"] == "daemon_not_running"
    assert rig.run("ps").stderr.startswith("daemon_not_running")
    assert "total=0 " in rig.run("runs").stdout
