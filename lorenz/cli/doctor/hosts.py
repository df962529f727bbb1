"""`doctor --live`, for each SSH host: the login, bash, the workspace root, the tunnel and the bridges."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import PurePosixPath

from lorenz.cli.doctor.check import Check, check_id
from lorenz.hosts.host import Host
from lorenz.hosts.open import open_host
from lorenz.model.runs import Worker
from lorenz.model.settings import AgentRecord, Workflow

AT_ONCE = 8
TryAgent = Callable[[str, AgentRecord, Host, str], Iterable[Check]]


def checks(workflow: Workflow, records: dict[str, AgentRecord], try_agent: TryAgent) -> Iterator[Check]:
    destinations = workflow.worker.options["ssh_hosts"] if workflow.worker.driver == "static-ssh" else ()
    with ThreadPoolExecutor(AT_ONCE) as threads:
        for found in threads.map(lambda each: list(_examine(each, workflow, records, try_agent)), destinations):
            yield from found


def _examine(
    destination: str, workflow: Workflow, records: dict[str, AgentRecord], try_agent: TryAgent
) -> Iterator[Check]:
    name = check_id("live_host", destination)
    with closing(open_host(Worker("doctor", destination, "ssh"), workflow.worker)) as host:
        try:
            host.expand("~")
            yield Check("ok", name, f"Logged in to {destination}, and a bash login shell runs.")
            yield _root(f"{name}_workspace_root", host, workflow.workspace.remote_root)
            scratch = f"/tmp/lorenz-doctor-{secrets.token_hex(8)}"
            host.make_folders(scratch)
            try:
                for kind, record in records.items():
                    yield from try_agent(f"{name}_agent_{kind}", record, host, host.real_path(scratch))
            finally:
                host.remove(scratch)
        except OSError as error:
            yield Check("error", name, str(error))


def _root(name: str, host: Host, written: str) -> Check:
    try:
        root = PurePosixPath(host.expand(written))
    except OSError as error:
        return Check("error", name, f"{error}.")
    if host.kind(str(root)) == "symlink":
        return Check("error", name, f"{root} is a symlink. Set workspace.root to {host.real_path(str(root))}.")
    nearest = next(path for path in (root, *root.parents) if host.kind(str(path)) != "missing")
    test = host.spawn('[ -d "$folder" ] && [ -w "$folder" ] && [ -x "$folder" ]', "/", env={"folder": str(nearest)})
    if test.wait(10) == 0:
        return Check("ok", name, f"{root} {'is writable' if nearest == root else 'can be created'}.")
    return Check("error", name, f"{nearest} is not a writable directory there. Mend that, or change workspace.root.")
