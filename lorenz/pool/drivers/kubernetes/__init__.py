"""Each worker is a pod that runs `lorenz worker`, and dials the daemon."""

import os
import re
import shlex
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lorenz.model.worker_agents import is_wildcard
from lorenz.pool.drivers.addresses import addresses
from lorenz.pool.drivers.kubernetes import pods
from lorenz.sdk import DriverContext, OptionError, Worker, WorkerDriver, WorkerError
from lorenz.workflow import provider_keys
from lorenz.workflow.provider_keys import BuiltIn

if TYPE_CHECKING:
    from lorenz.pool.drivers.kubernetes.cluster import Cluster

REQUIREMENT = "kubernetes>=37"


class Kubernetes(WorkerDriver, BuiltIn):
    schema = provider_keys.KUBERNETES

    def configure(self, options: dict[str, Any], folder: Path) -> dict[str, Any]:
        if not find_spec("kubernetes"):
            raise OptionError("driver", f"kubernetes_not_installed: {_how_to_install()}")
        found = addresses(options)
        if is_wildcard(address := found.get("advertise", found["listen"])):
            raise OptionError("advertise", f"no pod can dial {address}. Set `advertise` to the daemon's host:port")
        template = pods.read_template(options.get("pod_template"), folder)
        namespace = options.get("namespace") or template["metadata"].get("namespace")
        if namespace and not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", str(namespace)):
            raise OptionError("namespace", f"{namespace!r} is no namespace. Use small letters, digits and dashes")
        kubeconfig = options.get("kubeconfig") or None
        return found | {
            "pod_template": template,
            "namespace": namespace,
            "kubeconfig": kubeconfig and str(folder / os.path.expanduser(kubeconfig)),
            "context": options.get("context") or None,
        }

    def workers(self, context: DriverContext) -> Sequence[Worker]:
        listed = [pod["metadata"] for pod in _connect(context).pods(f"{pods.OWNER_LABEL}={context.owner}")]
        # A pod that is being deleted stays listed for its grace period, and must not be adopted.
        staying = [each for each in listed if not each.get("deletionTimestamp")]
        return [Worker(each["labels"].get(pods.ID_LABEL, ""), each["name"], "agent") for each in staying]

    def provision(self, worker_id: str, labels: Sequence[str], context: DriverContext) -> Worker:
        """The pod comes first, so that its Secret is never without an owner. The kubelet waits for the Secret."""
        cluster, name = _connect(context), context.name(worker_id)
        pod = cluster.create_pod(pods.pod(context.options["pod_template"], name, context.owner, worker_id))
        cluster.create_secret(pods.secret(pod, context.join_token(worker_id)))
        return Worker(worker_id, name, "agent")

    def probe(self, worker: Worker, context: DriverContext) -> None:
        if (pod := _connect(context).pod(worker.host)) is None:
            raise WorkerError(f"kubernetes_pod_gone: pod {worker.host} was deleted", permanent=True)
        pods.check(pod)

    def destroy(self, worker_id: str, context: DriverContext) -> None:
        _connect(context).delete_pod(context.name(worker_id))


def _connect(context: DriverContext) -> "Cluster":
    from lorenz.pool.drivers.kubernetes.cluster import Cluster  # The client is large, and only the pool needs it.

    return Cluster(context.options, context.timeout_seconds)


driver = Kubernetes()


def _how_to_install() -> str:
    """It names the library and not Lorenz's extra, since Lorenz itself is not on PyPI."""
    with_pipx = f"pipx inject lorenz-orchestrator '{REQUIREMENT}'"
    with_pip = shlex.join([sys.executable, "-m", "pip", "install", REQUIREMENT])
    return f"run `{with_pipx}`, or `{with_pip}` if you did not install Lorenz with pipx"
