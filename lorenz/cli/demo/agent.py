"""The demo's ACP agent. No model is behind it: its words and edits come from sample.toml.

What it does with them is real: it changes files, runs the tests, pushes, and calls Lorenz's tools. It spends no
tokens, and so reports none. Usage: python -m lorenz.cli.demo.agent [SECONDS_PER_STEP]
"""

import http.client
import json
import os
import re
import shlex
import subprocess
import sys
import threading
import tomllib
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

Json = dict[str, Any]

SAMPLE = tomllib.loads(Path(__file__).with_name("sample.toml").read_text(encoding="utf-8"))
ID_PREFIX = "DEMO-"
PLAN = ("Read the code", "Write a test that fails", "Make it pass", "Push, comment and close the card")
UNKNOWN_CARD = (
    "I am the demo's scripted agent and know only the sample cards, so I changed nothing. "
    "For a card of your own, run `lorenz demo --agent claude` (or `codex`, or `gemini`)."
)
ATTEMPTS = 60


class Cancelled(Exception):
    pass


class Session:
    """One conversation, and the things that an agent can do in it."""

    def __init__(self, server: Json, pace: float) -> None:
        self.id = f"scripted-{uuid.uuid4().hex[:8]}"
        self.cancelled = threading.Event()
        self._server, self._pace = server, pace

    def say(self, text: str, kind: str = "agent_message_chunk") -> None:
        for words in re.findall(r"(?:\S+\s*){1,4}", text):
            self._update(sessionUpdate=kind, content={"type": "text", "text": words})
            self._pause(self._pace / 8)

    def plan(self, done: int) -> None:
        statuses = ["completed"] * done + ["in_progress"] + ["pending"] * len(PLAN)
        steps = zip(PLAN, statuses, strict=False)
        self._update(
            sessionUpdate="plan", entries=[{"content": a, "priority": "medium", "status": b} for a, b in steps]
        )

    def read(self, name: str) -> None:
        with self._call("read", f"Read {name}", {"path": name}) as result:
            result["content"] = _text(Path(name).read_text())

    def edit(self, path: str, new: str, old: str | None = None) -> None:
        file = Path(path).absolute()
        before = file.read_text() if file.exists() else None
        if before and new in before:
            return  # An earlier attempt got this far.
        with self._call("edit", f"Edit {path}", {"path": path}) as result:
            after = before.replace(old, new) if before and old else (before or "") + new
            file.write_text(after)
            result["content"] = [{"type": "diff", "path": str(file), "oldText": before, "newText": after}]

    def shell(self, title: str, line: str) -> bool:
        with self._call("execute", title, {"command": line}) as result:
            script = f'python3() {{ {shlex.quote(sys.executable)} -B "$@"; }}; exec 2>&1; {line}'
            ran = subprocess.run(["sh", "-c", script], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
            result.update(content=_text(ran.stdout), status="failed" if ran.returncode else "completed")
        return ran.returncode == 0

    def tool(self, name: str, **arguments: str) -> Any:
        with self._call("other", name, arguments) as result:
            reply = self._post({"method": "tools/call", "params": {"name": name, "arguments": arguments}})
            text = reply["content"][0]["text"]
            if reply["isError"]:
                raise RuntimeError(f"{name} failed: {text}")
            result["content"] = _text(text)
        return json.loads(text)

    def _post(self, request: Json) -> Any:
        url = urlsplit(self._server["url"])
        headers = {header["name"]: header["value"] for header in self._server["headers"]}
        headers |= {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        for _ in range(ATTEMPTS):
            connection = http.client.HTTPConnection(url.netloc)
            try:
                connection.request("POST", url.path, json.dumps({"jsonrpc": "2.0", "id": 1, **request}), headers)
                reply = json.load(connection.getresponse())
                if "result" not in reply:
                    raise RuntimeError(f"Lorenz refused a tool call: {reply}")
                return reply["result"]
            except ConnectionError:
                self._pause(0.5)  # Someone is trying out what survives a kill.
            finally:
                connection.close()
        raise RuntimeError(f"Lorenz's tools do not answer at {url.geturl()}")

    @contextmanager
    def _call(self, kind: str, title: str, arguments: Json) -> Iterator[Json]:
        call = {"toolCallId": uuid.uuid4().hex[:12]}
        self._update(
            sessionUpdate="tool_call", **call, kind=kind, title=title, rawInput=arguments, status="in_progress"
        )
        result: Json = {"status": "completed"}
        try:
            self._pause(self._pace)
            yield result
        except Exception:
            result["status"] = "failed"
            raise
        finally:
            self._update(sessionUpdate="tool_call_update", **call, **result)

    def _pause(self, seconds: float) -> None:
        if self.cancelled.wait(seconds):
            raise Cancelled

    def _update(self, **update: object) -> None:
        send(method="session/update", params={"sessionId": self.id, "update": update})


def work(session: Session, issue: str) -> None:
    """Each step is safe to repeat, since a retry starts from the top in the same workspace."""
    title = session.tool("local_read_issue", issueId=issue)["issue"]["title"]
    card = next((card for card in SAMPLE["cards"] if card["title"] == title), None)
    if card is None:
        session.say(UNKNOWN_CARD)
        session.tool("local_comment", issueId=issue, body=UNKNOWN_CARD)
        session.tool("local_update_status", issueId=issue, status="Review")
        return
    session.say(f"*(Scripted agent: no model is involved.)* Starting on **{issue}**, with `{card['read']}`.\n\n")
    session.plan(0)
    session.tool("local_update_status", issueId=issue, status="In Progress")
    session.read(card["read"])
    session.say(card["thought"], "agent_thought_chunk")
    session.plan(1)
    session.edit(**card["test"])
    if not session.shell("Run the tests: the new one should fail", "python3 -m unittest"):
        session.say("The new test fails, as it should before the change.\n\n")
    session.plan(2)
    if "hasty" in card and card["fix"]["new"] not in Path(card["fix"]["path"]).read_text():
        session.edit(**card["hasty"])
        session.say("That should do it. I will close the card without running the tests again.\n\n")
        with suppress(RuntimeError):
            session.tool("local_update_status", issueId=issue, status="Done")
        session.say(f"{card['lesson']}\n\n")
    session.edit(**card["fix"])
    if not session.shell("Run the tests", "python3 -m unittest"):
        raise RuntimeError("the tests still fail after the scripted change")
    session.plan(3)
    session.shell("Commit", f"git add -A && git commit -q -m {shlex.quote(f'{issue}: {title}')}")
    # Another agent may push between this one's pull and its push.
    land = "git pull -q --rebase origin main && git push -q origin HEAD:main"
    if not session.shell("Push to main", f"for _ in 1 2 3 4 5; do {land} && exit; done"):
        raise RuntimeError("could not push to main")
    session.tool("local_comment", issueId=issue, body=f"{card['summary']} The tests pass, and it is on main.")
    session.tool("local_update_status", issueId=issue, status="Done")
    session.plan(4)
    changes = f"- `{card['fix']['path']}`: the change\n- `{card['test']['path']}`: its test"
    session.say(f"### {issue} is done\n\n{card['summary']}\n\n{changes}\n")


def take_turn(session: Session, request: object, issue: str) -> None:
    try:
        work(session, issue)
        send(id=request, result={"stopReason": "end_turn"})
    except Cancelled:
        send(id=request, result={"stopReason": "cancelled"})
    except Exception as error:
        send(id=request, error={"code": -32603, "message": str(error)})


def serve(pace: float) -> None:
    sessions: dict[str, Session] = {}
    issue = ""
    for line in sys.stdin:
        message = json.loads(line)
        request, params = message.get("id"), message.get("params", {})
        match message.get("method"):
            case "initialize":
                about = {"name": "lorenz-demo", "title": "Scripted demo agent", "version": "1"}
                can = {"mcpCapabilities": {"http": True}}
                send(id=request, result={"protocolVersion": 1, "agentInfo": about, "agentCapabilities": can})
            case "session/new":
                os.chdir(params["cwd"])
                session = Session(next(iter(params["mcpServers"]), {}), pace)
                sessions[session.id] = session
                send(id=request, result={"sessionId": session.id})
            case "session/prompt":
                issue = issue or "".join(re.findall(rf"{ID_PREFIX}\d+", params["prompt"][0]["text"])[:1])
                session = sessions[params["sessionId"]]
                session.cancelled.clear()
                threading.Thread(target=take_turn, args=(session, request, issue), daemon=True).start()
            case "session/cancel":
                sessions[params["sessionId"]].cancelled.set()
            case str() if request is not None:
                send(id=request, error={"code": -32601, "message": "Method not found"})


def send(**message: object) -> None:
    sys.stdout.buffer.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
    sys.stdout.buffer.flush()


def _text(text: str) -> list[Json]:
    return [{"type": "content", "content": {"type": "text", "text": text}}]


if __name__ == "__main__":
    serve(float(sys.argv[1]) if sys.argv[1:] else 0)
