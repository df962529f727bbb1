import socket
import stat
import textwrap

import pytest

from lorenz.ledger.invites import InviteError, invite, read_token
from tests.support.fleet import agent_config, listed


def test_workers_are_managed_with_no_daemon_running(quick_rig):
    rig = quick_rig(agent_config("0.0.0.0:4050"))
    token = read_token(rig.run("workers", "invite", "gpu-1").stdout)
    assert token.address == f"tcp://{socket.gethostname()}:4050"
    for path in rig.home.glob(".lorenz/state/*/workers/*"):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert token.secret_key not in path.read_text()

    assert "--replace" in rig.run("workers", "invite", "gpu-1").stderr
    assert "cannot name a worker" in rig.run("workers", "invite", "../up").stderr
    assert "Write host:port" in rig.run("workers", "invite", "b", "--address", "no-port").stderr
    assert "Did you mean gpu-1?" in rig.run("workers", "drain", "gpu1").stderr
    rig.run("workers", "drain", "gpu-1")
    assert "offline, draining" in rig.run("workers", "list").stdout
    rig.run("workers", "revoke", "gpu-1")
    assert listed(rig) == {}


def test_a_worker_without_a_good_token_says_so_and_never_repeats_it(quick_rig, tmp_path):
    rig = quick_rig()
    token = invite(tmp_path, "a", "127.0.0.1:4050")
    (tmp_path / "token").write_text(token[:-9])
    attempts = {
        "join_token_missing": rig.run("worker"),
        "takes no argument": rig.run("worker", token),
        "cut short": rig.run("worker", "--token-file", str(tmp_path / "token")),
    }
    for cause, attempt in attempts.items():
        assert attempt.returncode == 1 and cause in attempt.stderr and token[20:60] not in attempt.stderr


def test_a_token_survives_being_pasted(tmp_path):
    token = invite(tmp_path, "a", "[::1]:4050")
    assert read_token("\r\n".join(textwrap.wrap(f"'{token}'", 60))) == read_token(token)
    with pytest.raises(InviteError, match="does not start with"):
        read_token("ghp_something_else")
