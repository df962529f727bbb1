import json
from pathlib import Path

import pytest
import yaml

from lorenz.ledger import invites
from lorenz.pool.calls import carry_out
from lorenz.pool.drivers.kubernetes import driver
from lorenz.pool.state import Call, Source
from tests.support.cluster import ABSENT_IMAGE, DEPLOY, HERE, Cluster, Kubelet
from tests.support.rig import free_port, until

pytestmark = [pytest.mark.kubernetes, pytest.mark.timeout(400)]


def shipped_pod(**container):
    pod = yaml.safe_load((DEPLOY / "pod.yaml").read_text())
    pod["spec"]["containers"][0] |= container
    return pod


def test_the_driver_against_a_control_plane(make_rig, tmp_path):
    """One test, as the cluster is slow to start."""
    rig = make_rig()
    with Cluster() as cluster, Kubelet(cluster, rig) as kubelet:
        each_failure_gives_the_clusters_reason(cluster, tmp_path)
        an_issue_is_done_in_a_pod_and_nothing_is_left(cluster, kubelet, rig)
        for method, path in (("GET", f"{HERE}/secrets"), ("GET", "/api/v1/namespaces/default/pods")):
            assert cluster.request(method, path, token=cluster.daemon_token).status_code == 403


def each_failure_gives_the_clusters_reason(cluster, folder):
    def ask(verb, machine="", pod=None, worker=None, owner="ours", **options):
        given = {"listen": "127.0.0.1:1", "kubeconfig": str(cluster.kubeconfig), "pod_template": pod or shipped_pod()}
        source = Source("kubernetes", driver.configure(given | options, folder), True)
        times = {"deadline": 0, "timeout_ms": 60_000, "ssh_timeout_ms": 1}
        return carry_out(Call(id=1, verb=verb, source=source, machine=machine, worker=worker, **times), owner, folder)

    def probed(worker, code):
        return until(code, lambda: code in ((it := ask("probe", worker=worker)).error or "") and it, 90, 0.25)

    made = ask("provision", "worker-1", shipped_pod(resources={"requests": {"cpu": "64"}}))
    assert made.error is None
    (huge,), (unpulled,) = made.workers, ask("provision", "worker-2", shipped_pod(image=ABSENT_IMAGE)).workers
    answer = probed(huge, "kubernetes_pod_unschedulable")
    assert "Insufficient cpu" in answer.error and not answer.permanent
    answer = probed(unpulled, "kubernetes_image_pull_failed")
    assert ABSENT_IMAGE in answer.error and answer.permanent
    assert ask("workers").workers == (huge, unpulled)
    assert ask("workers", owner="theirs") == ask("destroy", "worker-1", owner="theirs")  # Nothing, and no error.

    assert 'unknown field "spec.containers[0].resorces"' in ask("provision", "w", shipped_pod(resorces={})).error
    assert "violates PodSecurity" in ask("provision", "w", shipped_pod(securityContext={})).error
    assert "403" in (error := ask("workers", namespace="default").error) and "rbac.yaml" in error
    assert "kubernetes_config_invalid" in ask("workers", context="absent").error
    assert "no such file" in ask("workers", kubeconfig="absent").error
    cluster.write_kubeconfig(folder / "expired", "expired")
    assert "Renew the credentials" in ask("workers", kubeconfig="expired").error

    assert [ask("destroy", worker.id).error for worker in (huge, unpulled)] == [None, None]
    assert invites.invited(folder) == {}
    until("the pods are gone", lambda: not cluster.list("pods"), 30, 0.25)


def an_issue_is_done_in_a_pod_and_nothing_is_left(cluster, kubelet, rig):
    entry = {"driver": "kubernetes", "listen": f"127.0.0.1:{free_port()}", "kubeconfig": str(cluster.kubeconfig)}
    entry["pod_template"] = str(DEPLOY / "pod.yaml")
    rig.configure({"worker": {"kind": "k", "worker_pool": {"reap_interval_ms": 1000}}, "workers": {"k": entry}})
    name = rig.issue(1, "wait go", "insist")
    rig.serve()
    until("the agent works", lambda: rig.events("waiting"), 120)
    (pod,) = cluster.list("pods")
    first = pod["metadata"]["name"]
    assert kubelet.tokens[0] not in json.dumps(pod) + rig.event_log() + (rig.state_folder / "pool.json").read_text()

    rig.replace_service("pool")
    rig.open_gate("go")
    until("the issue is done", lambda: rig.is_done(name) and not rig.state()["running"], 60)
    assert [(run["worker_host"], run["outcome"]) for run in rig.runs()] == [(first, "success")]

    def idle():
        return [worker["host"] for worker in rig.state()["workers"] if worker["state"] == "idle"]

    until("the pod stays warm", lambda: idle() == [first], 60)
    # A pod that is lost in mid-job is kept until that job's grace has passed.
    workspace, jobs = Path(rig.runs()[0]["workspace_path"]), rig.state_folder / "jobs"
    until("its workspace is removed", lambda: not workspace.exists() and not any(jobs.iterdir()), 60)
    kubelet.evict(first)
    until("another takes its place", lambda: idle() not in ([], [first]), 120)
    assert "kubernetes_pod_evicted" in rig.event_log() and "low on resource: memory" in rig.event_log()

    rig.daemon.terminate()
    assert rig.daemon.wait(90) == 0
    until("pods and Secrets are gone", lambda: not cluster.list("pods") and not cluster.list("secrets"), 90, 0.25)
    assert invites.invited(rig.state_folder) == {}
