"""A workflow after loading: defaults applied, paths absolute, secrets resolved.

It holds secrets, so it travels between processes in memory and is never stored.
"""

from typing import Any, Literal

from msgspec import Struct

from lorenz.model.issue import state_key

HookName = Literal["after_create", "before_run", "after_run", "before_remove", "verify", "notify"]
# What keeps a run in: Landlock, only the agent's own sandbox, the worker's machine, or nothing.
Protection = Literal["landlock", "agent", "machine", "off"]
MergeMethod = Literal["squash", "merge", "rebase"]


class Routing(Struct, frozen=True, kw_only=True):
    """`tracker.dispatch`: which labels send an issue to this daemon."""

    accept_unrouted: bool = True
    only_routes: tuple[str, ...] | None = None
    route_label_prefix: str = "Lorenz:"
    required_labels: tuple[str, ...] = ()


class TrackerSettings(Struct, frozen=True, kw_only=True):
    """All that it takes to talk to the tracker and to serve the agents' tools.

    Attributes:
        review_state: The state to which `lorenz_submit` moves an issue, or None if the `lorenz` pack is not mounted.
        options: The provider's own keys. Its `configure` gets the workflow's values, and `connect` what that returned.
        packs: For each mounted tool pack, in order, what its `configure` returned.
    """

    provider: str
    endpoint: str | None = None
    api_key: str | None = None
    assignee: str | None = None
    active_states: tuple[str, ...] = ("Todo", "In Progress")
    terminal_states: tuple[str, ...] = ("Closed", "Cancelled", "Canceled", "Duplicate", "Done")
    review_state: str | None = None
    dispatch: Routing = Routing()
    options: dict[str, Any] = {}
    packs: dict[str, dict[str, Any]] = {}

    @property
    def name(self) -> str:
        """The provider's, without the file that it may come from."""
        return self.provider.rpartition("#")[2]

    def is_terminal(self, state: str) -> bool:
        return state_key(state) in map(state_key, self.terminal_states)

    def is_active(self, state: str) -> bool:
        return state_key(state) in map(state_key, self.active_states) and not self.is_terminal(state)


class Prices(Struct, frozen=True, kw_only=True):
    """Dollars for a million tokens."""

    input: float
    output: float
    cache_read: float | None = None  # None: as `input`.
    cache_write: float | None = None


class AgentRecord(Struct, frozen=True, kw_only=True):
    """`agents.<kind>`."""

    kind: str
    bridge_command: str
    executor: str = "acp"
    turn_timeout_ms: int = 3_600_000
    stall_timeout_ms: int = 300_000  # 0: off.
    tool_timeout_ms: int = 1_800_000
    setup_timeout_ms: int = 60_000
    usage_accounting: Literal["per-turn", "cumulative"] = "per-turn"
    provider_config: dict[str, Any] | None = None
    pass_env: tuple[str, ...] = ()
    prices: Prices | None = None
    options: dict[str, Any] = {}  # A plug-in executor's.


class Profile(Struct, frozen=True, kw_only=True):
    """`agent` and `agents`, as they stand in one issue state."""

    kind: str = "codex"
    agents: dict[str, AgentRecord] = {}
    max_turns: int = 20
    max_retry_backoff_ms: int = 300_000
    ensemble_size: int = 1
    ensemble: tuple[str, ...] = ()  # The agent of each slot, where they differ.
    state_cap: int | None = None  # An override's `max_concurrent_agents`.


class WorkspaceSettings(Struct, frozen=True, kw_only=True):
    """`workspace`: where workspaces go, and what they are checked out from."""

    root: str
    isolation: Literal["per-agent", "none"] = "per-agent"
    remote_root: str = ""  # For other machines: `~` and `$VAR` are left for them to expand.
    repo: str | None = None
    base: str | None = None
    copy: tuple[str, ...] = ()  # Relative to the repository's folder.


class Hooks(Struct, frozen=True, kw_only=True):
    """`hooks`: the shell scripts, and their time limits."""

    scripts: dict[HookName, str] = {}  # Only those that are set.
    timeout_ms: int = 60_000
    verify_timeout_ms: int = 1_800_000


class SandboxSettings(Struct, frozen=True, kw_only=True):
    """A leading `~` is left for the machine that has the workspace."""

    enabled: bool = True
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    unix_sockets: bool = False
    private: tuple[str, ...] = ()  # The user's checkout and Lorenz's files, which no default may open.
    is_in_container: bool = False  # The workers are made for these runs, and destroyed afterwards.


class Budget(Struct, frozen=True, kw_only=True):
    """0 turns a limit off."""

    idle_runs: int = 3
    failures: int = 8
    failed_checks: int = 3
    issue_runs: int = 30
    follow_ups: int = 20
    follow_up_depth: int = 3
    issue_tokens: int = 0
    issue_usd: float = 0
    daily_tokens: int = 0
    daily_usd: float = 0


class Approvals(Struct, frozen=True, kw_only=True):
    """`approvals`: which of an agent's permission requests wait for a person, and which are refused."""

    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    timeout_ms: int = 3_600_000

    @property
    def has_rules(self) -> bool:
        return bool(self.ask or self.deny)


class DeliverySettings(Struct, frozen=True, kw_only=True):
    """`delivery`: how submissions are approved and landed."""

    via: Literal["merge", "pull_request"] = "merge"
    approval: Literal["person", "checks"] = "person"
    method: MergeMethod = "squash"
    max_rounds: int = 5
    stack: bool = True
    review_state: str = "Review"
    done_state: str = "Done"


class ForgeSettings(Struct, frozen=True, kw_only=True):
    """The workflow's `forge` section: how to talk to the forge, and how long to wait for its CI.

    Attributes:
        endpoint: The API's HTTP address, with no slash at its end.
        repo: The repository, such as owner/name.
        expect_checks: False if the repository has no CI.
        options: The provider's own keys. Its `configure` gets the workflow's values, and `connect` what that returned.
    """

    provider: str
    endpoint: str
    repo: str
    api_key: str | None = None
    interval_ms: int = 30_000
    expect_checks: bool = True
    checks_start_ms: int = 600_000
    checks_timeout_ms: int = 7_200_000
    review_bots: tuple[str, ...] = ()
    options: dict[str, Any] = {}

    @property
    def address(self) -> str:
        return f"{self.endpoint} {self.repo}".lower()


class ReviewSettings(Struct, frozen=True, kw_only=True):
    """`review`: the agent that judges submissions."""

    agent: str
    prompt: str | None = None  # None: the built-in one.


class WorkerSettings(Struct, frozen=True, kw_only=True):
    """`worker`: the driver that provides machines, and how many runs they take."""

    driver: str = "local"
    options: dict[str, Any] = {}
    disposable: bool = False  # The driver makes and destroys its machines.
    max_workers: int = 10
    runs_per_worker: int = 1
    ssh_timeout_ms: int = 60_000
    pool: dict[str, Any] = {}  # The other keys of `worker.worker_pool`, defaults included.


class ServerSettings(Struct, frozen=True, kw_only=True):
    """`server`: where the dashboard, the API and `/mcp` listen, and where traces go."""

    host: str = "127.0.0.1"
    port: int = 4040
    mcp_port: int | None = None
    trace_dir: str
    static_dir: str | None = None


class Retention(Struct, frozen=True, kw_only=True):
    """In days; 0 keeps for ever."""

    trace_days: int = 90
    history_days: int = 365
    workspace_days: int = 7  # For a removed one.


class Overrides(Struct, frozen=True, kw_only=True):
    """What the command line says. It outlasts reloads."""

    port: int | None = None
    logs_root: str | None = None
    flags: tuple[str, ...] = ()  # `--flag k=v`
    features: tuple[str, ...] = ()  # `--feature name[=bool]`


class Workflow(Struct, frozen=True, kw_only=True):
    """All of a workflow's settings, and its prompt."""

    path: str
    source: str  # The file's text, with references in place of secrets.
    digest: str  # Of the source.
    prompt: str
    prompt_engine: Literal["liquid", "jinja2"] = "liquid"
    tracker: TrackerSettings
    board_url: str | None = None
    poll_interval_ms: int = 30_000
    workspace: WorkspaceSettings
    hooks: Hooks = Hooks()
    sandbox: SandboxSettings = SandboxSettings()
    budget: Budget = Budget()
    approvals: Approvals = Approvals()
    delivery: DeliverySettings | None = None  # None: Lorenz stops at the kept branch.
    forge: ForgeSettings | None = None  # Set if, and only if, delivery is by pull request.
    review: ReviewSettings | None = None
    max_concurrent_agents: int = 10
    orphan_grace_ms: int = 600_000
    skills: tuple[str, ...] = ()  # `agent.skills`, then those of the mounted packs.
    base: Profile
    by_state: dict[str, Profile] = {}  # `status_overrides` laid over `base`, by state key.
    worker: WorkerSettings = WorkerSettings()
    server: ServerSettings
    retention: Retention = Retention()
    log_file: str
    ledger_path: str | None = None  # `claim_store.path`.
    secrets: tuple[str, ...] = ()  # Values to redact.
    credential_env: tuple[str, ...] = ()  # Variables that hold tracker or forge credentials. No agent gets them.
    deprecations: dict[str, str] = {}  # Old key -> message.
    warnings: tuple[str, ...] = ()
    lines: dict[str, int] = {}  # Where the text of `prompt`, a hook (`hooks.before_run`) or a `server.*` key starts.

    def profile(self, state: str) -> Profile:
        return self.by_state.get(state_key(state), self.base)
