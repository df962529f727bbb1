"""A real Supervisor with toy services, as a process of its own. Each service behaves as its name says.

All that happens is a line in the file `journal`, in the working directory.
"""

import json
import sys
import threading
import time
from itertools import count
from pathlib import Path

from actors import service, supervisor
from actors.actor import Actor
from actors.service import Child, Service
from actors.tree import Finished, Ping, Quit, Tree

JOURNAL = Path("journal")


def note(event, name, **details):
    with JOURNAL.open("a") as journal:
        journal.write(json.dumps({"event": event, "name": name, **details}) + "\n")


def noted(folder, event):
    lines = map(json.loads, (folder / JOURNAL).read_text().split("\n")[:-1])
    return [line for line in lines if line["event"] == event]


class Toy(Actor):
    def on_receive(self, letter):
        name = self.link.name
        match name, letter.message:
            case "crashing", _:
                raise ValueError("a bug")
            case ("hung", Ping()) | ("stubborn", Quit()):
                threading.Event().wait()
            case "slow", Quit():
                time.sleep(0.2)  # A supervisor that did not wait for it would let the next one quit first.
        if isinstance(letter.message, Quit):
            note("quit", name)
        super().on_receive(letter)
        if isinstance(letter.message, Ping):
            note("pong", name)

    def receive(self, letter):
        if isinstance(letter.message, Tree):
            note("up", self.link.name)
            if letter.message.intent == "stop" and self.link.name == "healthy":
                self.link.tell_supervisor(Finished())


def main():
    names, options = sys.argv[2:], json.loads(sys.argv[1])
    supervisor.PING_SECONDS = options.get("ping_seconds", 600)
    supervisor.QUIT_SECONDS = options.get("quit_seconds", 600)
    service.MAX_BACKOFF_SECONDS = 0.01
    start, beats = Child.start, count()

    def start_and_note(child, *arguments):
        start(child, *arguments)
        note("start", child.service.name, pid=child.pid)

    def wait_for_pongs():
        """So that a busy machine makes no healthy service look hung."""
        owed = next(beats) if "healthy" in names else 0
        while sum(line["name"] == "healthy" for line in noted(Path(), "pong")) < owed:
            time.sleep(0.01)

    def note_crash(status):
        crash = status.last_crash
        note("crash", status.name, cause=crash.cause, traceback=crash.traceback, looping=status.crash_looping)

    Child.start = start_and_note
    plan = supervisor.Plan(
        title="toy",
        services=[Service(name, Toy.serve) for name in names],
        job_main=print,
        bus=Path.cwd(),
        roles=Path.cwd(),
        stop_seconds=600,
        gives_up=options.get("gives_up", False),
        on_crash=note_crash,
        on_beat=wait_for_pongs,
        on_intent=lambda intent: note("intent", intent),
    )
    ending = supervisor.Supervisor(plan).run()
    note("exit", ending.intent, status=ending.status, orderly=ending.orderly)
