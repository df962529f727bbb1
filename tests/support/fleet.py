"""Worker agents for a Rig's daemon: real `lorenz worker` processes, each with a scratch home."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

from lorenz.model.issue import Issue
from lorenz.model.jobs import RunSpec
from lorenz.model.runs import Worker
from lorenz.model.settings import Workflow
from lorenz.model.workspaces import CheckoutSpec, Owner, WorkspaceLocation
from tests.support.rig import Rig, merged, until


def agent_config(listen: str, extra: dict | None = None) -> dict:
    base = {
        "workspace": {"root": "~/workspaces"},
        "workers": {"fleet": {"driver": "agent", "listen": listen}},
        "worker": {"kind": "fleet"},
        "agent": {"max_retry_backoff_ms": 200},
    }
    return merged(base, extra or {})


def shorten_leases(rig: Rig, stop_ms: int, prefix: tuple = ()) -> None:
    """Its daemon gives a lost worker only so long to stop, and as long again to send its work. `prefix` starts it."""
    code = (
        "import lorenz.dispatcher.packing as packing, lorenz.cli.main as cli; "
        f"packing.STOP_MS = packing.LAST_EXCHANGE_MS = {stop_ms}; raise SystemExit(cli.main())"
    )
    program = rig.root / "hasty-lorenz"
    program.write_text(f'#!/bin/sh\nexec {shlex.join([*prefix, sys.executable, "-P", "-c", code])} "$@"\n')
    program.chmod(0o755)
    rig.lorenz = str(program)


def remote_run(workflow: Workflow, run: str, worker: str, source: str | None = None, script: str = "") -> RunSpec:
    """A run for that worker agent, on an issue that is named after it."""
    description = f"@probe id {run}\n@probe {script}"
    issue = Issue(id=run, identifier=run, title="", state="Todo", state_type="unstarted", description=description)
    slot = {"owner": Owner("project", run), "slot": 0, "ensemble_size": 1}
    location = WorkspaceLocation(Worker(worker, worker, "agent"), "~/w", f"~/w/{run}", f"~/w/{run}")
    checkout = source and CheckoutSpec(**slot, identifier=run, source=source, state_folder="", ledger="")
    return RunSpec(**slot, id=run, workflow=workflow, issue=issue, attempt=0, location=location, checkout=checkout)


class WorkerAgent:
    """The rig ends it, since its processes work in the rig's folder."""

    def __init__(self, rig: Rig, name: str, *invite: str, token: str = "", command: tuple = ()) -> None:
        self.rig, self.name = rig, name
        self.command = command or (rig.lorenz,)
        self.home, self.log = rig.root / f"home-{name}", rig.root / f"{name}.out"
        self.home.mkdir()
        self.log.touch()
        if not token:
            invited = rig.run("workers", "invite", name, *invite)
            assert invited.returncode == 0, invited.stderr
            token = invited.stdout.strip()
        self.token = token
        self.process: subprocess.Popen | None = None

    def start(self, *flags: str, env: dict | None = None) -> "WorkerAgent":
        env = self.rig.env | {"HOME": str(self.home), "LORENZ_JOIN_TOKEN": self.token} | (env or {})
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.command, "worker", *flags],
                cwd=self.home, env=env, start_new_session=True, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
            )  # fmt: skip
        return self

    def says(self, text: str, seconds: float = 40) -> None:
        until(f"{self.name} says {text!r}", lambda: text in self.log.read_text(), seconds)

    def spools(self) -> list[Path]:
        return list(self.home.glob(".lorenz/state/*/spools/*"))


def listed(rig: Rig) -> dict[str, dict]:
    return {each["name"]: each for each in json.loads(rig.run("workers", "list", "--json").stdout)["workers"]}


def streamed(rig: Rig, issue: str, run: str | None = None) -> list[int]:
    """The numbers of the `stream` chunks in the issue's trace, in order."""
    lines = [json.loads(line) for line in rig.trace(issue).split("\n")[:-1]]
    updates = (line for line in lines if line["type"] == "session_notification" and run in (None, line["runId"]))
    return [int(number) for line in updates for number in re.findall(rf"<{issue}#(\d+)>", str(line["message"]))]
