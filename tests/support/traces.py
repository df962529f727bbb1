"""Trace lines, as Sessions write them. With `run=None`, as Lorenz 0.1 did."""

import json


def line(kind, message=None, run="run-1", slot=0, at="2026-01-01T00:00:00.000Z", issue="ENG-1", **more):
    origin = {"runId": run, "slot": slot} if run else {}
    entry = {"type": kind, "timestamp": at, "message": message, "issueId": issue, "issueIdentifier": issue}
    return json.dumps(entry | origin | more) + "\n"


def update(kind, where=None, /, **fields):
    return line("session_notification", {"update": {"sessionUpdate": kind, **fields}}, **(where or {}))


def chunk(text, kind="agent_message_chunk", **where):
    return update(kind, where, content={"type": "text", "text": text})


def turn(prompt="Go", **where):
    return line("turn_started", {"prompt": [{"type": "text", "text": prompt}]}, **where)


def call(key, title="ls", **where):
    return update("tool_call", where, toolCallId=key, title=title, kind="execute", rawInput={"command": title})


def result(key, text="", status="completed", **where):
    content = [{"type": "content", "content": {"type": "text", "text": text}}]
    return update("tool_call_update", where, toolCallId=key, status=status, content=content)


def append(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.writelines(lines)
