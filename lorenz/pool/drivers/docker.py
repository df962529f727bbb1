"""Each worker is a container that runs sshd, reached on a loopback port."""

import json
import re
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from lorenz.sdk import DriverContext, OptionError, Worker, WorkerDriver, WorkerError
from lorenz.workflow import credentials, provider_keys
from lorenz.workflow.provider_keys import BuiltIn

POOL_LABEL, OWNER_LABEL, ID_LABEL = "lorenz.pool=worker-pool", "lorenz.owner", "lorenz.worker-id"
HOST_KEYS = [f"/etc/ssh/ssh_host_{kind}_key.pub" for kind in ("ed25519", "ecdsa", "rsa")]
FIRST_HOST_KEY = 'for key; do [ -s "$key" ] && exec cat "$key"; done; exit 1'
VARIABLE = re.compile(r"(--env=|-e=?|)(\w+)=(.*)")  # A file of variables has no way to hold a line break.
GONE = re.compile("no such (container|object)", re.IGNORECASE)


class Docker(WorkerDriver, BuiltIn):
    schema = provider_keys.DOCKER

    def configure(self, options: dict[str, Any], folder: Path) -> dict[str, Any]:
        image, user = options.get("image"), options.get("user") or options.get("ssh_user") or "root"
        if not image or image.startswith("-"):
            raise OptionError("image", "docker_image_required: name an image that runs sshd, as in `image: my-worker`")
        if not re.fullmatch(r"\w[\w.-]*", user):
            raise OptionError("user" if options.get("user") else "ssh_user", f"{user!r} is not the name of an account")
        return {"image": image, "user": user, "run_args": list(options.get("run_args", ()))}

    def workers(self, context: DriverContext) -> Sequence[Worker]:
        docker = _Client(context)
        filters = ("--filter", f"label={POOL_LABEL}", "--filter", f"label={OWNER_LABEL}={context.owner}")
        containers = docker.inspect(*docker("ps", "-aq", *filters).split())
        return [docker.reach(container["Config"]["Labels"][ID_LABEL], container) for container in containers]

    def provision(self, worker_id: str, labels: Sequence[str], context: DriverContext) -> Worker:
        docker, name = _Client(context), context.name(worker_id)
        # An issue's label is someone else's text, and must not pass for one of ours.
        theirs = [each for each in labels if each.isprintable() and not re.match(r"\s*(lorenz\.|=|$)", each)]
        ours = ["lorenz.worker-pool=", f"{ID_LABEL}={worker_id}", POOL_LABEL, f"{OWNER_LABEL}={context.owner}"]
        run_args, variables = without_credentials(context.options["run_args"])
        docker(
            *("run", "-d", "-p", "127.0.0.1::22", "--name", name, *run_args),
            *(f"--label={label}" for label in (*theirs, *ours)),
            context.options["image"],
            stdin=variables,
        )
        while not (worker := docker.reach(worker_id, docker.running(name))).host_key:  # It may be making its keys.
            if docker.seconds_left < 1:
                raise WorkerError(f"docker_host_key_missing: {name} has no {HOST_KEYS[0]}. The image must run sshd.")
            time.sleep(0.2)
        if not worker.host:
            raise WorkerError(f"docker_port_failed: {name} publishes no port 22. Check the network in run_args.")
        return worker

    def probe(self, worker: Worker, context: DriverContext) -> None:
        _Client(context).running(context.name(worker.id))
        if not (worker.host and worker.host_key):
            raise WorkerError(f"docker_port_failed: {worker.id} has no SSH port, or no host key", permanent=True)
        context.log_in(worker)

    def destroy(self, worker_id: str, context: DriverContext) -> None:
        # With no client, no container was made. One that is there after all is found by its label.
        with suppress(_NotInstalledError):
            _Client(context)("rm", "-f", "-v", context.name(worker_id), may_be_gone=True)


def without_credentials(run_args: Sequence[str]) -> tuple[list[str], str]:
    """Every user can read a command line, so variables with credentials go to the client's stdin, which is returned."""
    arguments, lines = list[str](), ""
    for before, word in zip(["", *run_args], run_args, strict=False):
        found, follows_option = VARIABLE.fullmatch(word), before in ("-e", "--env")
        sets_variable = follows_option or bool(found and found[1])
        if found and sets_variable and credentials.in_variable(found[2], found[3]):
            arguments = arguments[:-1] if follows_option else arguments
            lines += f"{found[2]}={found[3]}\n"
        else:
            arguments.append(word)
    return [*arguments, "--env-file=/dev/stdin"] if lines else arguments, lines


class _NotInstalledError(WorkerError):
    pass


class _Client:
    """The `docker` command, within one call's time."""

    def __init__(self, context: DriverContext) -> None:
        self._context, self._deadline = context, time.monotonic() + context.timeout_seconds

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def __call__(self, verb: str, *arguments: str, may_be_gone: bool = False, stdin: str = "") -> str:
        result = self._run(verb, *arguments, stdin=stdin)
        if result.returncode and not (may_be_gone and GONE.search(result.stderr)):
            raise WorkerError(f"docker_{verb}_failed: {_tail(result.stderr) or f'status {result.returncode}'}")
        return result.stdout

    def inspect(self, *names: str) -> list[Any]:
        return json.loads(self("inspect", "--type=container", *names, may_be_gone=True) or "[]") if names else []

    def running(self, name: str) -> Any:
        if not (found := self.inspect(name)):
            raise WorkerError(f"docker_container_gone: {name} was removed", permanent=True)
        if not (state := found[0]["State"])["Running"]:
            logs = self._run("logs", "--tail", "3", name)
            how = "ran out of memory" if state.get("OOMKilled") else f"exited with status {state['ExitCode']}"
            said = _tail(logs.stdout + logs.stderr) or "The image must keep sshd running."
            raise WorkerError(f"docker_container_exited: {name} {how}: {said}", permanent=True)
        return found[0]

    def reach(self, worker_id: str, container: Any) -> Worker:
        """The worker for a container.

        Its host key is read through Docker, so anything else that answers on the port is refused.
        """
        ports = (container["NetworkSettings"].get("Ports") or {}).get("22/tcp")
        host = f"{self._context.options['user']}@127.0.0.1:{ports[0]['HostPort']}" if ports else ""
        key = self._run("exec", container["Id"], "sh", "-c", FIRST_HOST_KEY, "sh", *HOST_KEYS)
        return Worker(worker_id, host, "ssh", " ".join(key.stdout.split()[:2]) if key.returncode == 0 else None)

    def _run(self, verb: str, *arguments: str, stdin: str = "") -> "subprocess.CompletedProcess[str]":
        try:
            return subprocess.run(
                ["docker", verb, *arguments],
                input=stdin,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=max(self.seconds_left, 0.1),
            )
        except FileNotFoundError:
            raise _NotInstalledError("docker_not_found: docker is not on the daemon's PATH. Install it.") from None
        except subprocess.TimeoutExpired:
            fix = "Pull the image first, or raise" if verb == "run" else "Check Docker, or raise"
            late = f"it took over {self._context.timeout_seconds:g} s. {fix} worker.worker_pool.acquire_timeout_ms."
            raise WorkerError(f"docker_{verb}_failed: {late}") from None


def _tail(output: str) -> str:
    return " ".join(output.split())[-400:]


driver = Docker()
