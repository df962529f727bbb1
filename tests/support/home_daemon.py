"""The daemon's side of the link, as a process that a test can kill: a real gateway, with a scripted `serve`.

Arguments: the workflow, the address to listen on, and a JSON list of the runs to start, as [id, worker, source].
The runs get no Orders, so they stay live and do nothing.
"""

import json
import shutil
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from actors.actor import Actor
from actors.wire import Letter, Tick
from lorenz.dispatcher.remote import RemoteJobs
from lorenz.git.errors import NeedsPerson
from lorenz.hosts.workspace import WorkspaceError
from lorenz.model.settings import Overrides
from lorenz.model.worker_agents import ListAgents
from lorenz.workflow.load import load_workflow
from tests.support.fleet import remote_run


def serve(spec, request, upload, download, cancel=None):
    command, _, text = request.partition(b" ")
    if error := {b"refuse": WorkspaceError, b"ask": NeedsPerson, b"crash": KeyError}.get(command):
        raise error(text.decode())
    if command == b"whose":
        return f"{spec.identifier} {spec.source}".encode()
    if command == b"hang":
        Path("hanging").touch()
        cancel.wait()
        Path("canceled").touch()
    if upload:
        shutil.copyfile(upload, download)
    if command == b"stamp":  # No two answers to it are alike.
        stamp = str(time.time_ns()).encode()
        with download.open("r+b") as file:
            file.write(stamp)
            file.seek(-len(stamp), 2)
            file.write(stamp)
        return stamp
    return text


class Host(Actor):
    def __init__(self, workflow, runs):
        super().__init__(SimpleNamespace(name="", send=lambda *_: None, reply=lambda *_: None, crash=print))
        paths = SimpleNamespace(state=Path("state"), jobs=Path("state/jobs"), key="project")
        paths.jobs.mkdir(exist_ok=True)
        boot = SimpleNamespace(workflow=workflow, paths=paths, ledger=paths.state / "ledger.db", mcp_url="")
        self.remote = RemoteJobs(self, boot, lambda: None, serve)
        self.unstarted = [remote_run(workflow, *run) for run in runs]

    def receive(self, letter):
        if isinstance(letter.message, Tick):
            self.remote.tick()
            for spec in self.unstarted:
                self.remote.start(spec)
        else:
            self.remote.receive(letter)


if __name__ == "__main__":
    workflow, address, runs = sys.argv[1:]
    host = Host.start(load_workflow(Path(workflow), Overrides()), json.loads(runs))
    host.tell(Letter("", "", ListAgents(address)))
    while True:
        host.tell(Letter("", "", Tick()))
        time.sleep(1)
