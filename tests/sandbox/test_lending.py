"""What a run gets of the user's login files. test_logins.py has the real agents."""

import json
import subprocess
import threading
import time
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from lorenz.sandbox.homes import plan_home
from lorenz.sandbox.logins import LentLogin
from lorenz.sandbox.readable import Readable
from tests.support.login_service import jwt
from tests.support.rig import until

NEXT_YEAR = int(time.time()) + 365 * 86400
CLAUDE_LOGIN = {"accessToken": "claude-access", "refreshToken": "claude-refresh", "expiresAt": NEXT_YEAR * 1000}


@pytest.fixture
def lend(tmp_path, monkeypatch):
    """`lend(family, files, **variables)`. No process can start."""
    monkeypatch.setattr(subprocess, "Popen", lambda command, **_: pytest.fail(f"it started {command}"))
    with ExitStack() as stack:

        def lend(family, files, **variables):
            run = SimpleNamespace(home=tmp_path / "home", folder=tmp_path / "lent", warnings=[], learned=[])
            run.folder.mkdir()
            for name, content in files.items():
                (run.home / name).parent.mkdir(parents=True, exist_ok=True)
                (run.home / name).write_text(content if isinstance(content, str) else json.dumps(content))
            environ = {"HOME": str(run.home), "PATH": str(tmp_path / "empty"), **variables}
            run.loan = LentLogin(
                family, run.folder, None, environ, warn=run.warnings.append, on_secret=run.learned.append
            )
            stack.callback(run.loan.close)
            run.copy = lambda name: json.loads((run.folder / name).read_text())
            return run

        yield lend


@pytest.mark.parametrize("family", ["claude", "codex", "gemini"])
def test_without_a_login_nothing_happens(lend, family):
    threads = set(threading.enumerate())
    run = lend(family, {})
    assert not (run.loan.env or run.loan.links or run.warnings or any(run.folder.iterdir()) or run.home.exists())
    assert set(threading.enumerate()) <= threads


def test_claude_gets_access_tokens_and_nothing_that_renews_them(lend):
    server = {"serverName": "notes", "accessToken": "notes-access"}
    credentials = {
        "claudeAiOauth": CLAUDE_LOGIN,
        "mcpOAuth": {"notes|1": server | {"refreshToken": "notes-refresh", "clientSecret": "notes-secret"}},
        "enterpriseGateway": {"jwt": "gateway-access", "idpRefreshToken": "gateway-refresh"},
        "pluginSecrets": {"db@tools": {"password": "plugin-password"}},
        "trustedDeviceToken": "device-token",
    }
    run = lend("claude", {".claude/.credentials.json": credentials})
    assert run.copy(".credentials.json") == {
        "claudeAiOauth": {"accessToken": "claude-access", "expiresAt": NEXT_YEAR * 1000},
        "mcpOAuth": {"notes|1": server},
        "enterpriseGateway": {"jwt": "gateway-access"},
        "pluginSecrets": credentials["pluginSecrets"],
    }
    assert set(run.learned) == {"claude-access", "notes-access", "gateway-access", "plugin-password"}
    assert (run.folder / ".credentials.json").stat().st_mode & 0o777 == 0o600


def test_a_console_key_is_made_known_to_the_redactor(lend):
    assert lend("claude", {".claude.json": {"primaryApiKey": "console-key"}}).learned == ["console-key"]


def test_an_old_subscription_is_left_alone_when_claude_has_a_key(lend):
    files = {".claude/.credentials.json": {"claudeAiOauth": CLAUDE_LOGIN | {"expiresAt": 1}}}
    assert not lend("claude", files, ANTHROPIC_API_KEY="dummy").warnings


def test_a_missing_cli_is_named(lend):
    (warning,) = lend(
        "claude", {".claude/.credentials.json": {"claudeAiOauth": CLAUDE_LOGIN | {"expiresAt": 1}}}
    ).warnings
    assert "no program `claude`" in warning and "CLAUDE_CODE_EXECUTABLE" in warning


def test_codex_gets_a_key_that_it_has_stored(lend):
    auth = {"auth_mode": "apikey", "OPENAI_API_KEY": "openai-key"}
    run = lend("codex", {".codex/auth.json": auth})
    assert run.loan.links == {"auth.json": run.folder / "auth.json"}
    assert run.copy("auth.json") == auth and run.learned == ["openai-key"]


def test_gemini_gets_its_stores_without_the_refresh_tokens_of_mcp_servers(lend):
    files = {
        "oauth_creds.json": {"access_token": "google-access", "refresh_token": "google-refresh"},
        "google_accounts.json": {"active": "user@example.com"},
        "mcp-oauth-tokens.json": [{"token": {"accessToken": "notes-access", "refreshToken": "notes-refresh"}}],
        "gemini-credentials.json": "00:11:encrypted",
    }
    run = lend("gemini", {f".gemini/{name}": content for name, content in files.items()})
    assert set(run.loan.links) == set(files)
    assert run.copy("mcp-oauth-tokens.json") == [{"token": {"accessToken": "notes-access"}}]
    assert set(run.learned) == {"google-access", "google-refresh", "notes-access", "00:11:encrypted"}


def test_opencode_gets_no_token_that_works_once_and_an_expired_login_is_named(lend):
    logins = {
        "openai": {"type": "oauth", "access": "chatgpt-access", "refresh": "chatgpt-refresh", "expires": 1000},
        "github-copilot": {"type": "oauth", "access": "github-token", "refresh": "github-token", "expires": 0},
        "mine": {"type": "api", "key": "my-own-key"},
    }
    run = lend("opencode", {".local/share/opencode/auth.json": logins})
    assert run.copy("auth.json") == logins | {"openai": logins["openai"] | {"refresh": ""}}
    assert set(run.learned) == {"chatgpt-access", "github-token", "my-own-key"}
    (warning,) = run.warnings
    assert "login to openai" in warning and "`opencode`" in warning


def test_copilots_token_is_read_from_among_its_comments_and_masked(lend):
    state = {"loggedInUsers": [{"login": "ann"}], "copilotTokens": {"https://github.com:ann": "copilot-token"}}
    run = lend("copilot", {".copilot/config.json": f"// A remark.\n{json.dumps(state)}"})
    assert (run.copy("config.json"), run.learned, run.warnings) == (state, ["copilot-token"], [])


@pytest.mark.parametrize(
    ("family", "variable", "path"),
    [
        ("claude", "CLAUDE_CONFIG_DIR", ".credentials.json"),
        ("claude", "CLAUDE_SECURESTORAGE_CONFIG_DIR", ".credentials.json"),
        ("codex", "CODEX_HOME", "auth.json"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/oauth_creds.json"),
        ("opencode", "XDG_DATA_HOME", "opencode/auth.json"),
        ("goose", "XDG_CONFIG_HOME", "goose/secrets.yaml"),
        ("goose", "GOOSE_PATH_ROOT", "config/secrets.yaml"),
        ("copilot", "COPILOT_HOME", "config.json"),
    ],
)
def test_a_login_is_found_where_the_user_moved_it(lend, tmp_path, family, variable, path):
    run = lend(family, {f"moved/{path}": {}}, **{variable: str(tmp_path / "home/moved")})
    assert run.copy(path.rpartition("/")[2]) == {}


@pytest.mark.parametrize(
    ("family", "files", "variables", "advice"),
    [
        ("codex", {".codex/config.toml": 'cli_auth_credentials_store = "keyring"'}, {}, "`codex login`"),
        ("codex", {".codex/config.toml": 'cli_auth_credentials_store = "auto"'}, {}, "`codex login`"),
        ("gemini", {".gemini/settings.json": {"selectedType": "gemini-api-key"}}, {}, "Set GEMINI_API_KEY"),
        ("gemini", {}, {"GEMINI_FORCE_ENCRYPTED_FILE_STORAGE": "true"}, "Unset it"),
        ("goose", {".config/goose/config.yaml": "GOOSE_PROVIDER: anthropic"}, {}, "GOOSE_DISABLE_KEYRING=1"),
        ("goose", {".config/goose/secrets.yaml": "KEY: [codex-re"}, {}, "Log in again"),
        ("claude", {".claude/.credentials.json": "[]"}, {}, "Log in again"),
        ("codex", {".codex/auth.json": '{"tokens": {"refresh_token": "codex-re'}, {}, "Log in again"),
    ],
)
def test_a_login_that_cannot_be_lent_says_what_to_do(lend, family, files, variables, advice):
    run = lend(family, files, **variables)
    (warning,) = run.warnings
    assert advice in warning and "codex-re" not in warning and not any(run.folder.iterdir())


def test_a_file_that_is_half_written_is_not_lent(lend):
    def auth(access):
        return {"tokens": {"access_token": access, "refresh_token": "codex-refresh"}}

    first, second = jwt(exp=NEXT_YEAR), jwt(exp=NEXT_YEAR)
    run = lend("codex", {".codex/auth.json": auth(first)})
    (run.home / ".codex/auth.json").write_text('{"tokens": {')
    time.sleep(0.6)  # For it to look. A slow machine makes this test weaker, and does not fail it.
    assert run.copy("auth.json") == {"tokens": {"access_token": first, "refresh_token": ""}}

    (run.home / ".codex/auth.json").write_text(json.dumps(auth(second)))
    until("the copy follows", lambda: second in str(run.copy("auth.json")))
    assert second in run.learned and not run.warnings


def test_after_a_logout_a_later_run_finds_nothing_of_an_earlier_loan(tmp_path):
    environ, lent, own = {"HOME": str(tmp_path)}, tmp_path / "lent", tmp_path / "own"
    users = tmp_path / ".codex/auth.json"
    for folder in (lent, own, users.parent):
        folder.mkdir()

    def start_run():
        with closing(LentLogin("codex", lent, None, environ, warn=pytest.fail, on_secret=len)) as loan:
            plan_home("codex", own, environ, Readable({}, "/", ()), loan.links, None).populate()

    users.write_text('{"OPENAI_API_KEY": "openai-key"}')
    start_run()
    assert "openai-key" in (own / ".codex/auth.json").read_text()
    users.unlink()
    start_run()
    assert not any(lent.iterdir()) and not any((own / ".codex").iterdir())


@pytest.mark.parametrize(
    "state",
    ['\ufeff{"primaryApiKey": "console-key"}', '{"primaryApiKey": "console-key", "mcpServers": {"old": null}}'],
)
def test_a_console_key_is_masked_whenever_the_run_gets_it(lend, tmp_path, state):
    run = lend("claude", {".claude.json": state})
    home = plan_home("claude", tmp_path / "private", {"HOME": str(run.home)}, Readable({}, "/", ()), {}, None)
    assert b"console-key" in home.copies[".claude.json"] and run.learned == ["console-key"]


def test_a_saved_key_that_cannot_be_deleted_is_reported_and_the_rest_still_goes(tmp_path):
    home, warnings = plan_home("codex", tmp_path, {"HOME": str(tmp_path / "home")}, Readable({}, "/", ()), {}, None), []
    home.populate()
    for name in ("a-file", "auth.json"):
        (home.folder / name).touch()
    home.remove(["a-file/auth.json", "auth.json"], warnings.append)
    assert len(warnings) == 1 and f"{home.folder}/a-file/auth.json may hold your agent's login" in warnings[0]
    assert not (home.folder / "auth.json").exists()
