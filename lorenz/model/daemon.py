"""What every service is told when the daemon starts."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from msgspec import Struct

from lorenz.model.settings import Overrides, Workflow
from lorenz.model.state_paths import StatePaths

PREFLIGHT = "LORENZ_PREFLIGHT"  # Set: only check that a restart would work.
REAL_PATH = "LORENZ_HANDOVER_WORKFLOW"
LOCK_HEARTBEAT_MS = 10_000
LOCK_STALE_MS = 60_000


class Options(Struct, frozen=True, kw_only=True):
    """The command line's switches that change how the daemon runs."""

    once: bool = False
    dry_run: bool = False
    dashboard: bool = True
    print_snapshots: bool = True


class Endpoint(Struct, frozen=True):
    """Where the daemon's HTTP API listens."""

    kind: Literal["http", "socket", "none"]
    address: str  # `http://host:port/`, or a socket's path.


class LockRecord(Struct, frozen=True, kw_only=True, rename="camel"):
    """The content of the lock file."""

    version: int = 1
    owner_id: str
    pid: int
    hostname: str
    started_at: str
    workflow_path: str
    workspace_root: str
    lock_path: str
    endpoint: Endpoint
    control_token: str
    heartbeat_at: str
    named_path: str = ""  # The workflow as it was named. A link there may since point elsewhere.
    guarded: bool = False  # Its daemon holds a file lock beside this file. Lorenz 0.1 held none.


@dataclass(frozen=True)
class Boot:
    """What the supervisor gives each service that it starts."""

    workflow: Workflow  # As it was at the start. Only the Coordinator knows the one in force.
    overrides: Overrides
    options: Options
    paths: StatePaths
    ledger: Path
    lock: LockRecord
    mcp_url: str
    api_sockets: tuple[int, ...]  # Descriptors, which only Web keeps open. These serve every route.
    mcp_sockets: tuple[int, ...]  # These serve `/mcp` alone.
