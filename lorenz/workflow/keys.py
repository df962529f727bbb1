"""Every key of a workflow's front matter: its type, its default and one line of help."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from lorenz.workflow.values import (
    BOOL,
    COUNT,
    COUNT0,
    DOLLARS,
    LIST,
    MAP,
    MS,
    MS0,
    PATH,
    SECRET,
    TEXT,
    Type,
    one_of,
    port,
    up_to,
)


@dataclass(frozen=True)
class Key:
    type: Type
    default: Any
    help: str
    # The rest are for the options of providers, in provider_keys.py.
    secret: bool = False  # `$NAME` and `op://` resolve, the value is masked, and no agent gets its variable.
    variable: str | None = None  # It is used when the key is not set.
    expands: bool = False  # `$NAME` or `${NAME}`, as the whole value or a whole item, becomes that variable.


@dataclass(frozen=True)
class Table:
    keys: dict[str, "Key | Table"]
    each: "Table | None" = None  # What stands under a name that the user chooses.
    open: bool = False  # Other keys are options, which their provider checks.

    def leaves(self, prefix: str = "") -> Iterator[tuple[str, Key]]:
        """Each key with its dotted name, those of nested tables too."""
        for name, key in self.keys.items():
            if isinstance(key, Table):
                yield from key.leaves(f"{prefix}{name}.")
            else:
                yield prefix + name, key


def _pick(table: Table, *names: str) -> dict[str, Key | Table]:
    return {name: table.keys[name] for name in names}


# fmt: off
OPTIONS = Table({}, open=True)

TRACKER = Table({
    "kind": Key(TEXT, None, "The entry of `trackers` to use, or a provider's name if there are no entries."),
    "provider": Key(TEXT, None, "In an entry of `trackers`: the provider, such as `local`."),
    "endpoint": Key(TEXT, None, "The API's address, in place of the provider's own."),
    "api_key": Key(SECRET, None, "The tracker's credential."),
    "assignee": Key(SECRET, None, "Only issues assigned to this user run."),
    "active_states": Key(LIST, ("Todo", "In Progress"), "States in which an issue runs."),
    "terminal_states": Key(LIST, ("Closed", "Cancelled", "Canceled", "Duplicate", "Done"), "States that end an issue."),
    "dispatch": Table({
        "accept_unrouted": Key(BOOL, True, "Whether an issue with no route label runs here."),
        "only_routes": Key(LIST, None, "The routes that run here. Unset: all. Empty: none."),
        "route_label_prefix": Key(TEXT, "Lorenz:", "A label that starts with this names a route."),
        "required_labels": Key(LIST, (), "Only an issue that has all of these labels runs."),
    }),
}, open=True)

HOOKS = Table({
    "after_create": Key(TEXT, None, "Runs in a workspace that was just made. Its failure fails the run."),
    "before_run": Key(TEXT, None, "Runs before every run. Its failure fails the run."),
    "after_run": Key(TEXT, None, "Runs after every run, however that ended."),
    "before_remove": Key(TEXT, None, "Runs before a workspace is removed."),
    "verify": Key(TEXT, None, "Must pass before an agent may hand off its work, and before that lands."),
    "notify": Key(TEXT, None, "Runs on this machine, with an event as JSON on stdin, when a person should know."),
    "timeout_ms": Key(MS, 60_000, "Time limit for each hook except `verify`."),
    "verify_timeout_ms": Key(MS, 1_800_000, "Time limit for `verify`."),
})

AGENT = Table({
    "kind": Key(TEXT, "codex", "The kind of agent that works on an issue: a built-in one, or a key of `agents`."),
    "max_concurrent_agents": Key(up_to(1000), 10, "Most runs at once; in `status_overrides`, most in that state."),
    "max_turns": Key(up_to(10_000), 20, "Most turns in a run."),
    "max_retry_backoff_ms": Key(MS, 300_000, "Longest wait before a retry."),
    "ensemble_size": Key(up_to(100), 1, "How many agents work on each issue independently."),
    "ensemble": Key(LIST, (), "The kind of each of those agents, as in `[claude, codex]`. It sets `ensemble_size`."),
    "skills": Key(LIST, (), "Folders to copy into each workspace, relative to this file."),
    "orphan_grace_ms": Key(MS, 600_000, "How long a run continues without its daemon."),
})

TIMEOUTS = Table({
    "turn_timeout_ms": Key(MS, 3_600_000, "Time limit for a turn."),
    "stall_timeout_ms": Key(MS0, 300_000, "Longest time without progress from the agent. 0: no limit."),
    "tool_timeout_ms": Key(MS, 1_800_000, "Longest time without progress during a tool call."),
    "setup_timeout_ms": Key(MS, 60_000, "Time limit for each step of the bridge's start."),
})

RECORD = Table({
    "executor": Key(TEXT, "acp", "What drives the agent: `acp`, or a plug-in."),
    "bridge_command": Key(TEXT, None, "The shell line that starts the agent's ACP bridge."),
    "command": Key(TEXT, None, "Another name for `bridge_command`."),
    **TIMEOUTS.keys,
    "usage_accounting": Key(one_of("per-turn", "cumulative"), "per-turn", "What a turn's reported usage covers."),
    "provider_config": Key(MAP, None, "The agent's own settings. Replaces the default entirely."),
    "pass_env": Key(LIST, (), "Variables with a tracker's or a forge's credential that this agent may see."),
    "prices": Table({
        "input": Key(DOLLARS, None, "Dollars for a million input tokens, where the agent reports no cost."),
        "output": Key(DOLLARS, None, "Dollars for a million output tokens."),
        "cache_read": Key(DOLLARS, None, "For input tokens read from the cache. Unset: as `input`."),
        "cache_write": Key(DOLLARS, None, "For input tokens written to the cache. Unset: as `input`."),
    }),
}, open=True)

LEGACY_CODEX = Table(_pick(RECORD, "command", "turn_timeout_ms", "stall_timeout_ms"))
LEGACY_CLAUDE = Table({
    **LEGACY_CODEX.keys,
    **_pick(RECORD, "provider_config"),
    "model": Key(TEXT, None, "Sets `provider_config.model` alone."),
})

OVERRIDE = Table({
    "agent": Table(_pick(
        AGENT, "kind", "max_concurrent_agents", "max_turns", "max_retry_backoff_ms", "ensemble_size", "ensemble"
    )),
    "agents": Table(TIMEOUTS.keys, each=Table({name: key for name, key in RECORD.keys.items() if name != "executor"})),
    "codex": LEGACY_CODEX,
    "claude": LEGACY_CLAUDE,
})

POOL = Table({
    "driver": Key(TEXT, None, "What provides the workers."),
    "min": Key(COUNT0, 0, "Idle workers are not destroyed below this number."),
    "max": Key(COUNT, 1, "Most workers."),
    "warm": Key(COUNT0, 1, "Workers to keep ready."),
    "max_in_flight": Key(COUNT, 1, "Most runs on one worker."),
    "co_residence": Key(BOOL, False, "Allows `max_in_flight` above 1."),
    "ttl_ms": Key(MS, 3_600_000, "The age at which a disposable worker is retired."),
    "idle_reap_ms": Key(MS, 300_000, "How long a worker may be idle before it is destroyed."),
    "acquire_timeout_ms": Key(MS, 30_000, "How long a run waits for a worker."),
    "reap_interval_ms": Key(MS, 15_000, "How often Lorenz looks for workers to create or destroy."),
    "stale_heartbeat_ms": Key(MS, 600_000, "Time between probes of a worker that has runs."),
    "drain_deadline_ms": Key(MS, 30_000, "At shutdown, how long before workers are destroyed."),
    "max_workers_per_issue": Key(COUNT, None, "Most workers that one issue may use."),
    "max_concurrent_tunnels": Key(COUNT, None, "Most hosts with an open SSH tunnel."),
    "spend": Table({
        "max_concurrent_workers": Key(COUNT, None, "Most workers. The lower of this and `max` applies."),
        "max_worker_seconds": Key(COUNT, None, "Cap on worker time until the daemon is stopped cleanly."),
        "daily_worker_seconds": Key(COUNT, None, "Cap on worker time in one UTC day."),
    }),
})

WORKFLOW = Table({
    "tracker": TRACKER,
    "trackers": Table({}, each=TRACKER),
    "tools": Table({}, each=OPTIONS),
    "polling": Table({
        "interval_ms": Key(MS, 30_000, "Time from the end of one poll to the next."),
    }),
    "workspace": Table({
        "root": Key(PATH, None, "The folder for workspaces. Unset: `~/.lorenz/workspaces`."),
        "isolation": Key(one_of("per-agent", "none"), "per-agent", "With `none`, every run works in the root."),
        "repo": Key(TEXT, None, "A git repository's path or URL. Each workspace is a checkout whose branch is kept."),
        "base": Key(TEXT, None, "The branch, tag or commit that new branches start at. Unset: the repository's HEAD."),
        "copy": Key(LIST, (), "Files to copy from the repository's folder into each workspace, and never commit."),
    }),
    "hooks": HOOKS,
    "delivery": Table({
        "via": Key(one_of("merge", "pull_request"), "merge", "How work reaches the base."),
        "approval": Key(one_of("person", "checks"), "person", "Who approves work to land: you, or the checks."),
        "method": Key(one_of("squash", "merge", "rebase"), "squash", "The commits that a landing puts on the base."),
        "max_rounds": Key(COUNT0, 5, "How often Lorenz sends work back to its agent before the issue parks."),
        "stack": Key(BOOL, True, "Whether an issue may start on its blockers' submitted work."),
        "review_state": Key(TEXT, "Review", "Where a submitted issue waits."),
        "done_state": Key(TEXT, "Done", "Where a landed issue goes."),
    }),
    "forge": Table({
        "provider": Key(TEXT, None, "`github`, `gitlab`, `gitea` or a plug-in. Unset: what `origin` implies."),
        "endpoint": Key(TEXT, None, "The API's address. Unset: what `origin` implies."),
        "repo": Key(TEXT, None, "The repository, as owner/name. Unset: what `origin` implies."),
        "api_key": Key(SECRET, None, "The forge's credential, also used for git over HTTP."),
        "interval_ms": Key(MS, 30_000, "How often pull requests and the base are read."),
        "expect_checks": Key(BOOL, True, "Whether a commit must have a check. Turn it off if there is no CI."),
        "checks_start_ms": Key(MS, 600_000, "After this long, missing or cancelled checks need a person."),
        "checks_timeout_ms": Key(MS, 7_200_000, "After this long with no change, running checks need a person."),
        "review_bots": Key(LIST, (), "Bots whose comments on lines go to the agent."),
    }, open=True),
    "review": Table({
        "agent": Key(TEXT, None, "The kind of agent that reviews each submission."),
        "prompt": Key(TEXT, None, "A template that replaces the reviewer's built-in prompt."),
    }),
    "sandbox": Table({
        "enabled": Key(BOOL, True, "Whether agents, and the hooks that run after them, are confined."),
        "read": Key(LIST, (), "Extra files and folders that a run may read."),
        "write": Key(LIST, (), "Extra files and folders that a run may change."),
        "unix_sockets": Key(BOOL, False, "Whether a run may use any Unix socket, such as Docker's."),
    }),
    "budget": Table({
        "idle_runs": Key(COUNT0, 3, "Park after this many runs in a row with no tool call. 0: no limit."),
        "failures": Key(COUNT0, 8, "Park after this many failed runs in a row. 0: no limit."),
        "failed_checks": Key(COUNT0, 3, "Park after this many runs in a row end on a failed `verify`. 0: no limit."),
        "issue_runs": Key(COUNT0, 30, "Park after this many runs that started in one state. 0: no limit."),
        "follow_ups": Key(COUNT0, 20, "Park follow-ups beyond this many for one original issue. 0: no limit."),
        "follow_up_depth": Key(COUNT0, 3, "Park follow-ups beyond this many generations. 0: no limit."),
        "issue_tokens": Key(COUNT0, 0, "Park an issue that has used this many tokens. 0: no limit."),
        "issue_usd": Key(DOLLARS, 0.0, "Park an issue that has cost this many dollars. 0: no limit."),
        "daily_tokens": Key(COUNT0, 0, "Tokens after which agents stop until the next UTC day. 0: no limit."),
        "daily_usd": Key(DOLLARS, 0.0, "Dollars after which agents stop until the next UTC day. 0: no limit."),
    }),
    "approvals": Table({
        "ask": Key(LIST, (), "Patterns of permission requests that wait for a person."),
        "deny": Key(LIST, (), "Patterns of permission requests that are refused. They override `ask`."),
        "timeout_ms": Key(MS, 3_600_000, "How long a request waits before it is denied."),
    }),
    "prompt": Table({
        "engine": Key(one_of("liquid", "jinja2"), "liquid", "The prompt's template language."),
    }),
    "agent": AGENT,
    "agents": Table(TIMEOUTS.keys, each=RECORD),
    "codex": LEGACY_CODEX,
    "claude": LEGACY_CLAUDE,
    "status_overrides": Table({}, each=OVERRIDE),
    "worker": Table({
        "kind": Key(TEXT, None, "The entry of `workers` to use."),
        "ssh_hosts": Key(LIST, (), "Selects the `static-ssh` driver, with these hosts."),
        "ssh_timeout_ms": Key(MS, 60_000, "Time limit for an SSH command."),
        "max_concurrent_agents_per_host": Key(up_to(1000), None, "Most runs on one machine."),
        "worker_pool": POOL,
    }),
    "workers": Table({}, each=Table(_pick(POOL, "driver"), open=True)),
    "server": Table({
        "host": Key(TEXT, "127.0.0.1", "The address of the API and dashboard."),
        "port": Key(port(0), 4040, "The port of the API and dashboard. 0 picks a free one."),
        "mcp_port": Key(port(1), None, "A separate port for remote agents' tools."),
        "trace_dir": Key(PATH, "~/.lorenz/issues", "The folder for traces."),
        "static_dir": Key(PATH, None, "A dashboard to serve in place of the bundled one."),
    }),
    "logging": Table({
        "log_file": Key(PATH, "~/.lorenz/log/lorenz.log", "The event log."),
    }),
    "retention": Table({
        "trace_days": Key(COUNT0, 90, "Days to keep traces. 0: for ever."),
        "history_days": Key(COUNT0, 365, "Days to keep finished runs. 0: for ever."),
        "workspace_days": Key(COUNT0, 7, "Days in which a removed workspace can be restored. 0: for ever."),
    }),
    "observability": Table({}),  # All of its keys are retired.
    "flags": OPTIONS,
    "features": OPTIONS,
})

FLAGS = {
    "claim_store.path": Key(PATH, "", "The ledger's file, if it is not to be in the state folder."),
}
# fmt: on
