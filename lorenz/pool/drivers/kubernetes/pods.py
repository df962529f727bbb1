"""A worker's pod and Secret as JSON, and what a pod's status says. Nothing here talks to a cluster."""

import copy
import os
from pathlib import Path
from typing import Any

from lorenz.model.json_values import Json
from lorenz.model.worker_agents import TOKEN_VARIABLE
from lorenz.sdk import OptionError, WorkerError
from lorenz.workflow import yaml12

OWNER_LABEL, ID_LABEL = "lorenz.owner", "lorenz.worker-id"
MAX_TEMPLATE_BYTES = 1_000_000
COMMAND = ["lorenz", "worker", "--slots", "1000"]  # The pool keeps to `max_in_flight`, which a reload may change.
HOPELESS = ("ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerError", "CrashLoopBackOff")


def read_template(value: Any, folder: Path) -> Json:
    """A Pod or a PodTemplate, in a file or in place."""
    if isinstance(value, str):
        value = _read(folder / os.path.expanduser(value))
    match value:
        case None:
            problem = "kubernetes_pod_template_required: name a file that holds a Pod, as in `pod_template: pod.yaml`"
        case {"kind": "PodTemplate", "template": dict(inner)}:
            return read_template(inner, folder)
        case {"spec": {"containers": [*containers]} as spec} if containers and all(map(_is_container, containers)):
            given = value.get("metadata") or {}
            if isinstance(given, dict) and isinstance(given.get("labels") or {}, dict):
                kept = {key: given[key] for key in ("namespace", "labels", "annotations") if given.get(key)}
                return {"metadata": kept, "spec": spec}
            problem = "pod_template: metadata and its labels must be maps"
        case _:
            problem = "pod_template must be a Pod: give it spec.containers, each with a name and an image"
    raise OptionError("pod_template", problem)


def _read(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_TEMPLATE_BYTES:
            raise OptionError("pod_template", f"pod_template: {path} is over {MAX_TEMPLATE_BYTES} bytes")
        node = yaml12.compose(path.read_text(encoding="utf-8-sig"))
        return yaml12.to_python(node) if node else {}
    except yaml12.YamlError as error:
        raise OptionError("pod_template", f"pod_template: {path}:{error.line}: {error}") from None
    except (OSError, ValueError) as error:
        raise OptionError("pod_template", f"pod_template: {path} cannot be read: {error}") from None


def _is_container(value: Any) -> bool:
    if not (isinstance(value, dict) and value.get("name") and value.get("image")):
        return False
    variables = value.get("env") or []
    return isinstance(variables, list) and all(isinstance(each, dict) for each in variables)


def pod(template: Json, name: str, owner: str, worker_id: str) -> Json:
    metadata, spec = template["metadata"], copy.deepcopy(template["spec"])
    worker = next((each for each in spec["containers"] if each["name"] == "worker"), spec["containers"][0])
    if not (worker.get("command") or worker.get("args")):
        worker["command"] = COMMAND
    token = {"name": TOKEN_VARIABLE, "valueFrom": {"secretKeyRef": {"name": name, "key": "token"}}}
    worker["env"] = [*(each for each in worker.get("env") or () if each.get("name") != TOKEN_VARIABLE), token]
    spec["restartPolicy"] = "Never"  # A new container would have lost the workspaces. The pool makes a new pod.
    spec.setdefault("automountServiceAccountToken", False)
    labels = metadata.get("labels", {}) | {"lorenz.pool": "worker-pool", OWNER_LABEL: owner, ID_LABEL: worker_id}
    annotations = metadata.get("annotations", {})
    metadata = {"name": name, "labels": labels, "annotations": annotations}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def secret(created_pod: Json, token: str) -> Json:
    """The cluster deletes it with its pod, so the daemon needs no right to read or delete Secrets."""
    name, uid, labels = (created_pod["metadata"][key] for key in ("name", "uid", "labels"))
    owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid}
    metadata = {"name": name, "labels": labels, "ownerReferences": [owner]}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": metadata,
        "immutable": True,
        "stringData": {"token": token},
    }


def check(pod: Json) -> None:
    """Raises WorkerError, in the cluster's own words, unless the pod is running."""
    status = pod.get("status", {})
    conditions = {each["type"]: each for each in status.get("conditions", ())}
    containers = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]

    def error(code: str, about: Json, permanent: bool, prefix: str = "") -> WorkerError:
        words = ": ".join(filter(None, (prefix, about.get("reason"), about.get("message"))))
        return WorkerError(f"kubernetes_{code}: pod {pod['metadata']['name']}: {words}", permanent=permanent)

    if status.get("reason") == "Evicted":
        raise error("pod_evicted", status, True)
    if (disruption := conditions.get("DisruptionTarget", {})).get("status") == "True":
        raise error("pod_evicted", disruption, True)
    if pod["metadata"].get("deletionTimestamp"):
        raise error("pod_gone", {}, True, "it is being deleted")
    for container in containers:
        ended = container.get("state", {}).get("terminated")
        if ended and (ended["exitCode"] or status.get("phase") == "Succeeded"):
            raise error("pod_exited", ended, True, f"{container['name']} exited with status {ended['exitCode']}")
    if status.get("phase") in ("Failed", "Succeeded"):
        raise error("pod_exited", status, True, status["phase"])
    if (scheduled := conditions.get("PodScheduled", {})).get("status") == "False":
        raise error("pod_unschedulable", scheduled, False)  # A node may yet be added.
    for container in containers:
        if waiting := container.get("state", {}).get("waiting"):
            reason = waiting.get("reason", "")
            raise error("image_pull_failed" if "Image" in reason else "pod_pending", waiting, reason in HOPELESS)
    if status.get("phase") != "Running":
        raise error("pod_pending", status, False, "it has not started")
