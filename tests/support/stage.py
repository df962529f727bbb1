"""A daemon and a browser, for the dashboard's tests and screenshots."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

AGENT = Path(__file__).with_name("stage_agent.py")
QUIET_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]
LINKED_BOARD = """from lorenz.tracker.local.client import LocalProvider

class Linked(LocalProvider):
    def board_url(self, settings):
        return {url!r}

provider = Linked()
"""


def chromium_path():
    """The headless shell has the same engine, and spends no time on a browser's own windows."""
    return next(filter(None, map(shutil.which, ("chromium-headless-shell", "chromium", "chromium-browser"))), None)


def launch(playwright):
    return playwright.chromium.launch(executable_path=chromium_path(), args=QUIET_FLAGS)


def stage_agent(rig):
    """The settings of an agent that knows the verbs below."""
    command = f"{os.path.realpath(sys.executable)} -SI {AGENT} {rig.journal}"
    return {"bridge_command": command, "usage_accounting": "per-turn"}


def control_token(rig):
    return json.loads(next((rig.root / ".lorenz/daemon").glob("*.lock.json")).read_text())["controlToken"]


def unlock(page, rig):
    """Returns once the browser has kept the token."""
    page.goto(f"http://127.0.0.1:{rig.port}/#token={control_token(rig)}")
    page.get_by_role("heading", name="Overview").wait_for()


def update(kind, /, **fields):
    return f"update {json.dumps({'sessionUpdate': kind, **fields})}"


def say(text, kind="agent_message_chunk"):
    return update(kind, content={"type": "text", "text": text})


def tool(title, output=None, kind="execute", status="completed"):
    """Without output, it is still going."""
    content = [{"type": "content", "content": {"type": "text", "text": output}}] if output else []
    status = status if output else "in_progress"
    call = {"toolCallId": title, "title": title, "kind": kind, "rawInput": {"command": title}}
    return update("tool_call", **call, status=status, content=content)


def plan(done, *steps):
    statuses = ["completed"] * done + ["in_progress"] + ["pending"] * len(steps)
    return update("plan", entries=[{"content": a, "status": b} for a, b in zip(steps, statuses, strict=False)])


def edit(path, content):
    return f"edit {json.dumps([path, content])}"


def ask(command):
    return f"ask {json.dumps(command)}"


def choices(rig, issue):
    """The options with which its agent's permission requests were answered."""
    return [re.search(r'"optionId": "(\w+)"', json.dumps(each))[1] for each in rig.events("permission", issue)]


def linked_board(rig, url):
    """The settings of a local board that has a page on the web, as hosted trackers do."""
    (rig.root / "linked.py").write_text(LINKED_BOARD.format(url=url))
    return {"trackers": {"board": {"provider": "./linked.py#provider"}}}


def cost(dollars):
    return update("usage_update", used=1, size=1, cost={"amount": dollars, "currency": "USD"})
