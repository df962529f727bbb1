"""A bridge that does what a test's plan says, however wrong. Usage: puppet_bridge.py FOLDER

FOLDER/plan.json maps a method to the steps for its first call, its second, and so on, counted across
processes; the last entry repeats. Every message received is appended to FOLDER/received.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

FOLDER = Path(sys.argv[1])
PLAN = {
    "initialize": [[["result", {"protocolVersion": 1}]]],
    "session/new": [[["result", {"sessionId": "s1"}]]],
    "session/prompt": [[["result", {"stopReason": "end_turn"}]]],
    "session/cancel": [[]],
} | json.loads((FOLDER / "plan.json").read_text())
latest_ids = {}


def write(data):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def send(**message):
    write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")


def receive():
    line = sys.stdin.buffer.readline()
    if not line:
        sys.exit()
    with (FOLDER / "received").open("ab") as received:
        received.write(line)
    return json.loads(line)


def perform(method, verb, value):
    if verb in ("result", "error"):
        send(id=latest_ids[method], **{verb: value})
    elif verb == "end_prompt":
        send(id=latest_ids["session/prompt"], result=value)
    elif verb == "update":
        send(method="session/update", params={"sessionId": "s1", "update": value})
    elif verb == "ask":
        send(id="q", **value)
        receive()
    elif verb == "print":
        write(value.encode("latin-1"))
    elif verb == "megabytes":
        for _ in range(value):
            write(b"x" * (1 << 20))
    elif verb == "stderr":
        print(value, file=sys.stderr, flush=True)
    elif verb == "child":  # It holds our pipes open.
        (FOLDER / "child").write_text(str(subprocess.Popen(["sleep", "600"], start_new_session=True).pid))
    elif verb == "wait":
        while not (FOLDER / value).exists():
            time.sleep(0.02)
    elif verb == "exit":
        os._exit(value)


while True:
    request = receive()
    if called := request.get("method"):
        latest_ids[called] = request.get("id")
        earlier = (FOLDER / "received").read_text().count(f'"method":"{called}"') - 1
        calls = PLAN.get(called, [[["result", {}]]])
        for step in calls[min(earlier, len(calls) - 1)]:
            perform(called, *step)
