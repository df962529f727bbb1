"""Which protection a run gets on this machine, and how to tell people."""

import os
import sys

from lorenz.model.runs import Worker
from lorenz.model.settings import Protection, SandboxSettings, Workflow
from lorenz.sandbox.kernel import MOVES_ABI, SIGNALS_ABI, SOCKETS_ABI, landlock_abi

CONTAINER_VARIABLE = "LORENZ_IN_CONTAINER"  # The shipped image sets it.


def protection_on(worker: Worker, settings: SandboxSettings) -> Protection:
    """Ask it on the machine where the job's process runs."""
    if settings.is_in_container:  # Even with the sandbox off, since an agent's own cannot start there.
        return "machine"
    if worker.is_ssh_host:
        return "machine" if settings.enabled else "off"
    if settings.enabled and landlock_abi() >= MOVES_ABI:
        return "landlock"
    if _is_in_container():
        return "machine"
    return "agent" if settings.enabled else "off"


def describe_protection(workflow: Workflow) -> tuple[Protection, str]:
    """For the daemon's machine, with a sentence or two."""
    driver, settings = workflow.worker.driver, workflow.sandbox
    if not settings.enabled:
        return "off", "sandbox.enabled is false, so agents and hooks have all the rights of their user."
    if driver == "agent":
        return "machine", "Runs are on worker agents. Each confines its runs with Landlock, where its kernel has that."
    if driver not in ("local", "fake"):
        return "machine", f"Runs are on {driver} workers, where the machine is the boundary."
    if (abi := landlock_abi()) < MOVES_ABI:
        return "machine" if _is_in_container() else "agent", describe_fallback()
    gaps = ["It cannot keep them from signalling your other processes."] if abi < SIGNALS_ABI else []
    if settings.unix_sockets:
        gaps.append("sandbox.unix_sockets lets them use any Unix socket, such as Docker's.")
    elif abi < SOCKETS_ABI:
        gaps.append("They get no Unix sockets, unless you set sandbox.unix_sockets.")
    return "landlock", " ".join([f"Landlock (ABI {abi}) confines agents and hooks to their workspace.", *gaps])


def describe_fallback() -> str:
    if _is_in_container():
        return f"There is no Landlock, and {CONTAINER_VARIABLE} is set, so the container is the only boundary."
    cause = "This kernel has no Landlock, or only its first version (Linux 5.19 has the next)"
    return (
        f"{cause if sys.platform == 'linux' else 'This system has no Landlock'}, so only the agent's own sandbox "
        "applies, where it has one. Agents can read your files, and hooks are not confined. A request to leave "
        "that sandbox, or to change a file outside the workspace, waits for a person."
    )


def _is_in_container() -> bool:
    return os.environ.get(CONTAINER_VARIABLE, "").lower() in ("1", "true")
