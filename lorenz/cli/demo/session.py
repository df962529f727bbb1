"""What the demo's agent can do, each shown to Lorenz as an ACP update."""

import http.client
import json
import re
import shlex
import subprocess
import sys
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from lorenz.model.json_values import Json

ATTEMPTS = 60


class Cancelled(Exception):
    """Lorenz has cancelled the turn."""


class Refused(Exception):
    """One of Lorenz's tools answered with an error."""


class Session:
    """One conversation, and the things that an agent can do in it."""

    def __init__(self, conversation: str | None, server: Json, pace: float) -> None:
        self.id = conversation or f"scripted-{uuid.uuid4().hex[:8]}"
        self.cancelled = threading.Event()
        self._server, self._pace = server, pace

    def say(self, text: str, kind: str = "agent_message_chunk") -> None:
        for words in re.findall(r"(?:\S+\s*){1,4}", text):
            self._update(sessionUpdate=kind, content={"type": "text", "text": words})
            self._pause(self._pace / 8)

    def plan(self, plan: Sequence[str], done: int) -> None:
        statuses = ["completed"] * done + ["in_progress"] + ["pending"] * len(plan)
        steps = zip(plan, statuses, strict=False)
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
            result["locations"] = [{"path": str(file), "line": 1}]  # The texts are the whole file.

    def tool_names(self) -> list[str]:
        return [tool["name"] for tool in self._post({"method": "tools/list"})["tools"]]

    def shell(self, title: str, line: str) -> bool:
        with self._call("execute", title, {"command": line}) as result:
            script = f'python3() {{ {shlex.quote(sys.executable)} -B "$@"; }}; exec 2>&1; {line}'
            ran = subprocess.run(["sh", "-c", script], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
            result.update(content=_text(ran.stdout), status="failed" if ran.returncode else "completed")
        return ran.returncode == 0

    def tool(self, name: str, **arguments: str) -> str:
        with self._call("other", name, arguments) as result:
            reply = self._post({"method": "tools/call", "params": {"name": name, "arguments": arguments}})
            text = reply["content"][0]["text"]
            if reply["isError"]:
                raise Refused(f"{name} failed: {text}")
            result["content"] = _text(text)
        return str(text)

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


def send(**message: object) -> None:
    sys.stdout.buffer.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
    sys.stdout.buffer.flush()


def _text(text: str) -> list[Json]:
    return [{"type": "content", "content": {"type": "text", "text": text}}]
