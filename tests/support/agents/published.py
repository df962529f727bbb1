"""The pinned agents that `scripts/install-agents` installs, set up to reach only the scripted model."""

import hashlib
import json
import os
import shutil
from pathlib import Path
from urllib.parse import quote

import pytest

from lorenz.model.bridges import BRIDGES
from tests.support.scripted_model import CACHED_TOKENS, FRESH_TOKENS, OUTPUT_TOKENS

CODEX_CONFIG = """\
model = "scripted"
{choice}
check_for_update_on_startup = false
[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "SCRIPTED_API_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
[analytics]
enabled = false
[feedback]
enabled = false
[features]
plugins = false
remote_plugin = false
apps = false
"""
GEMINI_SETTINGS = {
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
}
OPENCODE_MODELS = {"one": {"limit": {"context": 100_000, "output": 1000}, "cost": {"input": 1, "output": 5}}, "two": {}}
# Gemini would spend a third of a test's CPU time on optimizing its WebAssembly parser of shell commands.
UNOPTIMIZED = (
    "(await import('node:v8')).setFlagsFromString('--liftoff-only --no-wasm-tier-up --no-wasm-dynamic-tiering')"
)
SAVED_KEY = "dummy-Qx7Zr2Lm9Vb4"
CLAUDE_SWITCHES = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
    "DISABLE_TELEMETRY",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_AUTOUPDATER",
)


def command(family):
    """By its full path, so that no other copy on this machine can run in its place."""
    lock = hashlib.sha256(Path(__file__).with_name("package-lock.json").read_bytes()).hexdigest()[:16]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    programs = cache / "lorenz-tests" / f"agents-{lock}" / "node_modules" / ".bin"
    if not programs.is_dir() or not shutil.which("node"):
        pytest.skip("install Node.js and run scripts/install-agents")
    return f"{programs}/{BRIDGES[family].command}"


def environment(family, home: Path, url: str, *, codex_login=False):
    """The agent's whole environment. Its settings files are written into `home`."""
    for folder in ("tmp", "bin", ".codex", ".gemini"):
        (home / folder).mkdir(parents=True, exist_ok=True)
    if not (node := home / "bin/node").exists():
        node.symlink_to(shutil.which("node"))  # Node's own folder may hold the user's agents.
    env = {"HOME": str(home), "TMPDIR": f"{home}/tmp", "PATH": f"{home}/bin:/usr/bin:/bin"}
    env |= {"SHELL": "/bin/bash", "NO_BROWSER": "1", "LANG": "C.UTF-8"}
    if family == "claude":
        env |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy", "CLAUDE_CODE_MAX_RETRIES": "0"}
        return env | {"ENABLE_TOOL_SEARCH": "false"} | dict.fromkeys(CLAUDE_SWITCHES, "1")
    if family == "codex":
        choice = f'openai_base_url = "{url}/v1"' if codex_login else 'model_provider = "scripted"'
        (home / ".codex/config.toml").write_text(CODEX_CONFIG.format(url=url, choice=choice))
        return env | {"OPENAI_API_KEY" if codex_login else "SCRIPTED_API_KEY": "dummy"}
    if family == "opencode":
        provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": f"{url}/v1"}, "models": OPENCODE_MODELS}
        only = {"enabled_providers": ["scripted"]}  # Or a fault could send it to its makers' service.
        _save(home / ".config/opencode/opencode.json", {"provider": {"scripted": provider}, **only})
        _save(home / ".local/state/opencode/model.json", {"recent": [{"providerID": "scripted", "modelID": "one"}]})
        _save(home / ".local/share/opencode/auth.json", {"scripted": {"type": "api", "key": SAVED_KEY}})
        switches = ("OPENCODE_DISABLE_MODELS_FETCH", "OPENCODE_DISABLE_AUTOUPDATE", "npm_config_offline")
        return env | dict.fromkeys(switches, "true")
    if family == "goose":  # JSON is YAML too.
        _save(
            home / ".config/goose/config.yaml", {"GOOSE_PROVIDER": "openai", "GOOSE_MODEL": "one", "OPENAI_HOST": url}
        )
        _save(home / ".config/goose/secrets.yaml", {"OPENAI_API_KEY": SAVED_KEY})
        return env | {"GOOSE_TELEMETRY_OFF": "1", "GOOSE_PROVIDER_SKIP_BACKOFF": "true", "GOOSE_DISABLE_KEYRING": "1"}
    if family == "copilot":
        provider = {"COPILOT_PROVIDER_BASE_URL": f"{url}/v1", "COPILOT_PROVIDER_API_KEY": SAVED_KEY}
        return env | provider | {"COPILOT_OFFLINE": "true", "COPILOT_MODEL": "one"}
    (home / ".gemini/settings.json").write_text(json.dumps(GEMINI_SETTINGS))
    env["NODE_OPTIONS"] = f"--import=data:text/javascript,{quote(UNOPTIMIZED)}"
    return env | {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "dummy", "GEMINI_MODEL": "gemini-2.5-pro"}


def _save(path: Path, settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(settings))


def tokens(model_calls):
    """Input, output and total."""
    read, written = model_calls * (FRESH_TOKENS + CACHED_TOKENS), model_calls * OUTPUT_TOKENS
    return read, written, read + written


def gate(name):
    """A shell step that holds the turn until the file `<name>.open` is in the workspace."""
    return {"shell": f"echo $$ > {name}.waiting; until test -e {name}.open; do sleep 0.1; done"}
