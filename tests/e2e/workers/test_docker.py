import json
import signal
import socket

import pytest
from msgspec.structs import replace

from lorenz.pool.calls import carry_out
from lorenz.pool.state import Call, Source
from tests.support.podman import IMAGE, SYSTEM_PATH, Podman
from tests.support.projects import landed, project
from tests.support.rig import merged, until
from tests.support.sshd import make_key

pytestmark = pytest.mark.containers


@pytest.fixture
def podman():
    with Podman() as podman:
        yield podman


@pytest.fixture
def ask(podman, tmp_path, monkeypatch):
    """One call of the driver, as the pool makes it."""
    monkeypatch.setenv("PATH", f"{podman.bin}:{SYSTEM_PATH}")
    monkeypatch.setenv("LORENZ_SSH_CONFIG", str(podman.ssh_config))

    def ask(verb, machine="worker-1", owner="ours", worker=None, labels=(), **options):
        source = Source("docker", {"image": IMAGE, "user": "root", "run_args": podman.run_args()} | options, True)
        times = {"deadline": 0, "timeout_ms": 60_000, "ssh_timeout_ms": 60_000}
        call = Call(id=1, verb=verb, source=source, machine=machine, worker=worker, labels=labels, **times)
        return carry_out(call, owner, tmp_path)

    return ask


def test_a_run_in_a_container_outlives_its_daemon_and_the_container_goes_at_the_stop(podman, make_rig):
    rig = make_rig()
    docker = {"driver": "docker", "image": IMAGE, "run_args": podman.run_args(rig.root)}
    pool = {"warm": 0, "acquire_timeout_ms": 90_000}
    rig.configure({"worker": {"kind": "box", "worker_pool": pool}, "workers": {"box": docker}})
    rig.env |= {"PATH": f"{podman.bin}:{rig.env['PATH']}", "LORENZ_SSH_CONFIG": str(podman.ssh_config)}
    name = rig.issue(1, "wait go", "insist")
    rig.serve()
    until("the agent works", lambda: rig.events("waiting"), 90)
    before = podman.containers()

    rig.daemon.send_signal(signal.SIGKILL)
    rig.daemon.wait()
    rig.serve()
    until("the container is adopted", lambda: [worker["state"] for worker in rig.state()["workers"]] == ["busy"], 60)
    rig.open_gate("go")
    until("the issue is done", lambda: rig.is_done(name), 60)
    assert len(before) == len(rig.events("start")) == 1
    assert podman.containers() == before

    rig.daemon.terminate()
    assert rig.daemon.wait(90) == 0
    assert podman.containers() == {}


def test_a_container_has_one_owner_and_one_host_key(podman, ask, tmp_path):
    labels = ("backend", "needs review", "lorenz.owner=theirs", "--privileged")
    (worker,) = ask("provision", labels=labels).workers
    (found,) = podman.containers().values()
    assert found.keys() >= {"backend", "needs review", "--privileged", "lorenz.worker-pool"}
    assert (found["lorenz.owner"], found["lorenz.pool"], found["lorenz.worker-id"]) == (
        "ours",
        "worker-pool",
        "worker-1",
    )
    assert ask("workers").workers == (worker,)
    theirs = ask("workers", owner="theirs")
    assert (theirs.workers, theirs.error, ask("destroy", owner="theirs").error) == ((), None, None)

    until("sshd is up", lambda: ask("probe", worker=worker).error is None, 60)
    assert "ssh_host_key_changed" in ask("probe", worker=replace(worker, host_key=make_key(tmp_path / "key"))).error

    assert ask("destroy").error is None
    gone = ask("probe", worker=worker)
    assert gone.permanent and "docker_container_gone" in gone.error


def test_a_credential_reaches_the_container_by_no_command_line(podman, ask):
    (worker,) = ask("provision", run_args=[*podman.run_args(), "-e", "MODEL_API_KEY=Qx7Zr2Lm9Vb4"]).workers
    (container,) = json.loads(podman("inspect", *podman.containers()))
    assert ask("destroy", worker=worker).error is None
    assert "MODEL_API_KEY=Qx7Zr2Lm9Vb4" in container["Config"]["Env"]
    assert "Qx7Zr2Lm9Vb4" not in " ".join(container["Config"]["CreateCommand"])


def test_a_container_that_cannot_start_says_why(podman, ask, monkeypatch, tmp_path):
    assert "docker_run_failed" in (error := ask("provision", image="localhost/absent").error) and "absent" in error
    error = ask("provision", run_args=podman.run_args(key=False)).error
    assert "docker_container_exited" in error and "AUTHORIZED_KEY: is missing" in error
    assert [worker.id for worker in ask("workers").workers] == ["worker-1"]  # So that it is cleared away.
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "docker_not_found" in ask("workers").error


def test_the_merge_queue_checks_in_a_container_of_its_own_which_then_goes(podman, make_rig):
    pool = {"warm": 0, "acquire_timeout_ms": 90_000, "idle_reap_ms": 1, "reap_interval_ms": 200}
    config = {"worker": {"kind": "box", "worker_pool": pool}, "delivery": {"approval": "person"}}
    rig = project(make_rig)
    docker = {"driver": "docker", "image": IMAGE, "run_args": podman.run_args(rig.root)}
    hooks = {"verify": f'test -e one && echo "$(uname -n) $PWD" >> {rig.root}/checks'}
    rig.configure(
        merged(rig.config, config | {"workspace": {"root": "~/work"}, "workers": {"box": docker}, "hooks": hooks})
    )
    rig.env |= {"PATH": f"{podman.bin}:{rig.env['PATH']}", "LORENZ_SSH_CONFIG": str(podman.ssh_config)}
    name = rig.issue(1, "sh touch one build.log", "submit")
    rig.serve()
    until("it is submitted", lambda: rig.logged("verify_passed"), 90)
    until("its author's container is gone", lambda: not podman.containers(), 60, 0.5)

    assert rig.run("land", name, seconds=90).returncode == 0
    assert landed(rig, name) == ["one"] and rig.logged("merge_check_passed")
    (author, _), (checker, folder) = map(str.split, (rig.root / "checks").read_text().splitlines())
    assert checker not in (author, socket.gethostname()) and folder == "/root/work/lorenz-landing"
    until("that container is gone too", lambda: not podman.containers(), 60, 0.5)
