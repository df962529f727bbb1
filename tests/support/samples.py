"""Small valid values for tests of the pure parts."""

from msgspec.structs import replace

from lorenz.model.issue import Issue
from lorenz.model.jobs import RunSpec
from lorenz.model.runs import THIS_MACHINE
from lorenz.model.settings import AgentRecord, Profile, ServerSettings, TrackerSettings, Workflow, WorkspaceSettings
from lorenz.model.workspaces import Owner, WorkspaceLocation

STATE_TYPES = {"Todo": "unstarted", "In Progress": "started", "Done": "completed", "Cancelled": "canceled"}
AGENTS = {kind: AgentRecord(kind=kind, bridge_command=f"{kind}-acp") for kind in ("codex", "claude")}


def issue(name="A-1", state="Todo", **fields):
    fields.setdefault("state_type", STATE_TYPES.get(state, "backlog"))
    fields.setdefault("title", f"Title of {name}")
    return Issue(id=name, identifier=name, state=state, **fields)


def profile(**fields):
    return Profile(agents=AGENTS, **fields)


def workflow(**fields):
    defaults = {
        "tracker": TrackerSettings(provider="local"),
        "workspace": WorkspaceSettings(root="/workspaces"),
        "base": profile(),
        "poll_interval_ms": 5000,
    }
    server = ServerSettings(trace_dir="/traces")
    made = Workflow(
        path="/W.md", source="", digest="", prompt="Go.", server=server, log_file="/log", **defaults | fields
    )
    return replace(made, source=repr(fields), digest=repr(fields))


def run_spec(**fields):
    location = WorkspaceLocation(THIS_MACHINE, "/workspaces", "/workspaces/A-1", "/workspaces/A-1")
    usual = {"workflow": workflow(), "issue": issue(), "owner": Owner("shop", "A-1"), "location": location}
    return RunSpec(**{"id": "run-1", "slot": 0, "ensemble_size": 1, "attempt": 0} | usual | fields)
