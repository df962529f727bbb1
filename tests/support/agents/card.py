"""The one card that the `start` fixture gives an agent, and what became of it."""

import json

from tests.support.projects import listed
from tests.support.repos import git
from tests.support.rig import until

CARD, TITLE = "BOARD-1", "Write the result"
REVIEW = {"tool": "local_update_status", "arguments": {"issueId": CARD, "status": "Review"}}


def reaches(rig, name, phase):
    return until(f"{name} is {phase}", lambda: (row := listed(rig, name)).get("phase") == phase and row, 120, 0.1)


def traced(rig, kind):
    return [line for line in map(json.loads, rig.trace(CARD).split("\n")[:-1]) if line["type"] == kind]


def model_calls(rig):
    return [request for request in rig.model.requests if request.get("tools")]


def kept(rig, name):
    return git(rig.repo, "show", f"lorenz/{CARD}:{name}")
