"""A driver's options are judged when the workflow loads, and its faults cost the pool nothing."""

import pytest

from lorenz.pool.calls import carry_out
from lorenz.pool.drivers import simple
from lorenz.pool.drivers.kubernetes import pods
from lorenz.pool.state import Call, Source
from lorenz.pool.store import Store
from lorenz.sdk import WorkerError
from lorenz.workflow.errors import WorkflowError
from lorenz.workflow.load import load_workflow

POD = "spec:\n  containers:\n    - {name: proxy, image: p}\n    - {name: worker, image: w}\n"
KUBERNETES = "driver: kubernetes, listen: '127.0.0.1:1'"


@pytest.fixture
def load(tmp_path):
    def load(entry, pool=""):
        worker = f"worker: {{kind: box, worker_pool: {{{pool}}}}}\nworkers:\n  box: {{{entry}}}"
        source = f"---\ntracker: {{kind: memory}}\n{worker}\n---\n"
        return load_workflow(tmp_path / "WORKFLOW.md", source=source, environ={"HOME": str(tmp_path)})

    return load


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ("driver: docker", "docker_image_required"),
        ("driver: docker, image: --privileged", "docker_image_required"),
        ("driver: docker, image: 3.11", "image must be one line of text"),
        ("driver: docker, image: x, user: -oProxyCommand", "is not the name of an account"),
        ("driver: docker, image: x, run_args: --memory 4g", "run_args must be a list"),
        ("driver: static-ssh", "static_ssh_hosts_required"),
        ("driver: static-ssh, ssh_hosts: [a b]", "invalid_ssh_destination"),
        ("driver: agent", "worker_listen_required"),
        ("driver: agent, listen: 4050", "Write host:port"),
        ("driver: kubernetes, listen: '0.0.0.0:4050'", "Set `advertise`"),
        (KUBERNETES, "kubernetes_pod_template_required"),
        (f"{KUBERNETES}, pod_template: absent.yaml", "absent.yaml cannot be read"),
        (f"{KUBERNETES}, pod_template: {{kind: Deployment, spec: {{template: {{}}}}}}", "must be a Pod"),
    ],
)
def test_a_wrong_option_names_its_line(load, entry, complaint):
    with pytest.raises(WorkflowError) as raised:
        load(entry)
    assert complaint in str(raised.value) and "WORKFLOW.md:5" in str(raised.value)


def test_older_spellings_work_and_an_unknown_option_is_a_warning(load):
    assert load("driver: static-ssh, sshHosts: [a, b, a]").worker.options == {"ssh_hosts": ["a", "b"]}
    workflow = load("driver: docker, image: x, sshUser: me, run_arg: []")
    assert (workflow.worker.options["user"], workflow.worker.disposable) == ("me", True)
    assert "Did you mean run_args?" in workflow.warnings[0]


def test_agents_are_capped_only_by_sizes_that_are_given(load):
    free, capped = (load("driver: agent, listen: '*:4050'", pool).worker for pool in ("", "max: 2, max_in_flight: 3"))
    assert (free.max_workers, free.runs_per_worker, free.options) == (1000, 10, {"listen": "tcp://0.0.0.0:4050"})
    assert (capped.max_workers, capped.runs_per_worker) == (2, 3)


def test_a_template_as_windows_saves_it_gives_the_token_to_the_worker_container_alone(load, tmp_path):
    (tmp_path / "pod.yaml").write_text(f"---\n{POD}", encoding="utf-8-sig", newline="\r\n")
    template = load(f"{KUBERNETES}, pod_template: pod.yaml").worker.options["pod_template"]
    proxy, worker = pods.pod(template, "name", "owner", "worker-1")["spec"]["containers"]
    assert proxy == {"name": "proxy", "image": "p"}
    assert (worker["command"][:2], worker["env"][0]["name"]) == (["lorenz", "worker"], "LORENZ_JOIN_TOKEN")


@pytest.mark.parametrize(
    ("status", "words"),
    [
        ({"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "Preempt"}]}, "evicted.*Preempt"),
        (
            {"containerStatuses": [{"name": "w", "state": {"terminated": {"exitCode": 137, "reason": "OOM"}}}]},
            "137: OOM",
        ),
    ],
)
def test_a_pod_that_is_ending_says_why(status, words):
    with pytest.raises(WorkerError, match=words):
        pods.check({"metadata": {"name": "it"}, "status": status | {"phase": "Running"}})


@pytest.mark.parametrize(("provision", "words"), [(lambda *_: 1 / 0, "ZeroDivisionError"), (lambda *_: None, "None")])
def test_a_drivers_bug_is_an_error_of_that_call(monkeypatch, tmp_path, provision, words):
    call = Call(id=1, verb="provision", source=Source("fake"), deadline=0, timeout_ms=1, ssh_timeout_ms=1, machine="w")
    assert carry_out(call, "owner", tmp_path).workers[0].host == "fake://w"
    monkeypatch.setattr(simple.fake, "provision", provision)
    assert words in carry_out(call, "owner", tmp_path).error


def test_a_damaged_file_is_reported_and_the_owner_stays(tmp_path):
    owner = Store(tmp_path).owner
    (tmp_path / "pool.json").write_text("{")
    assert (Store(tmp_path).owner, "pool.json" in Store(tmp_path).error) == (owner, True)
    assert Store(tmp_path / "other").owner != owner
