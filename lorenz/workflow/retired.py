"""Keys, flags and features that have no effect. A workflow that has one still loads, with a warning from this table."""

import re

ALWAYS_LOCKED = "Remove it: the daemon always takes its lock."
ALWAYS_STORED = "Remove it: claims are always kept in the ledger, which is SQLite."
NO_LISTING = "Remove it, and run `lorenz doctor`, which names each flag that has no effect and where it was set."
NO_REFRESH = "Remove it: the views follow each change."

# The key -> what to write instead. An agent's keys also stand under `status_overrides.<state>`.
RETIRED = {
    "agents.<name>.strict_mcp_config": "Remove it, and choose the agent's MCP servers in the agent's own settings.",
    "claude.strict_mcp_config": "Remove it, and choose the agent's MCP servers in the agent's own settings.",
    "observability.dashboard_enabled": "To do without a view, start Lorenz with `--no-tui` or `--no-dashboard`.",
    "observability.refresh_ms": NO_REFRESH,
    "observability.render_interval_ms": NO_REFRESH,
    "server.issue_store_path": "Remove it: each project's issues are in its ledger, which `lorenz runs` reads.",
    "flags.daemon.enabled": ALWAYS_LOCKED,
    "flags.claim_store.backend": ALWAYS_STORED,
    "flags.claim_store.owner_stale_ms": "Remove it: a claim is freed as soon as its agent is gone.",
    "flags.diagnostics.log_flag_resolution": NO_LISTING,
    "flags.diagnostics.detail": NO_LISTING,
    "flags.diagnostics.sample_limit": NO_LISTING,
    "features.daemon": ALWAYS_LOCKED,
    "features.durable_claims": ALWAYS_STORED,
    "features.verbose_diagnostics": NO_LISTING,
}


def retired_in(section: str) -> dict[str, str]:
    """The rows for the keys of one map of the file, such as `agents.codex`. `flags.py` reads those of the flags."""
    if section in ("flags", "features"):
        return {}
    general = re.sub(r"^status_overrides\..+\.(?=agents\.|claude$)", "", section)
    general = re.sub(r"^agents\..+", "agents.<name>", general)
    rows = ((*name.rpartition("."), advice) for name, advice in RETIRED.items())
    return {key: advice for section, _, key, advice in rows if section == general}
