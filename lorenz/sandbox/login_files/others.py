"""The logins that Lorenz copies but cannot renew: Gemini's, opencode's, goose's and Copilot's."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec
import orjson
import yaml

from lorenz.sandbox.login_files.common import (
    NO_KEYRING,
    Login,
    LoginCopy,
    Token,
    access_only,
    read_bytes_if_any,
    secrets_in,
    without_refresh_secrets,
)
from lorenz.workflow.user_files import parse_json, read_settings

# Gemini

GEMINI_ENCRYPTED = "GEMINI_FORCE_ENCRYPTED_FILE_STORAGE"
GEMINI_KEY_FILE = "gemini-credentials.json"  # Has a key that was typed into Gemini, on a machine with no keyring.
_GEMINI_USES_KEY = re.compile(rb'"selectedType"\s*:\s*"gemini-api-key"')


def gemini_login(folder: Path, environ: Mapping[str, str]) -> Login:
    if environ.get(GEMINI_ENCRYPTED) == "true":  # The store then has MCP servers' refresh tokens, which work once.
        advice = "Unset it, run `gemini`, and log in again."
        return Login(folder, {}, warning=f"With {GEMINI_ENCRYPTED}, a run cannot have Gemini's login. {advice}")
    files: dict[str, Callable[[bytes], LoginCopy]] = {
        # Gemini reads this only at its start, so it must renew by itself. That does not spend Google's refresh token.
        "oauth_creds.json": lambda content: LoginCopy(content, tuple(secrets_in(orjson.loads(content)))),
        "google_accounts.json": LoginCopy,
        "mcp-oauth-tokens.json": access_only,
        GEMINI_KEY_FILE: lambda content: LoginCopy(content, (content.decode(),)),
    }
    has_key = environ.get("GEMINI_API_KEY") or any((folder / name).exists() for name in (GEMINI_KEY_FILE, ".env"))
    if not has_key and _GEMINI_USES_KEY.search(read_bytes_if_any(folder / "settings.json")):
        return Login(folder, files, warning=f"Gemini's API key may be in {NO_KEYRING}. Set GEMINI_API_KEY.")
    return Login(folder, files)


# opencode


class _OpencodeLogin(msgspec.Struct):
    """One provider's entry in `auth.json`."""

    type: str = ""
    # Epoch milliseconds. 0: never, as for GitHub Copilot, whose `refresh` is the token that is used.
    expires: float = 0


def opencode_login(folder: Path, _environ: Mapping[str, str]) -> Login:
    return Login(folder, {"auth.json": _opencode_copy, "mcp-auth.json": access_only})


def _opencode_copy(content: bytes) -> LoginCopy:
    """No command of opencode's renews a login without calling a model, so Lorenz can only say when one has expired."""
    lent, tokens = orjson.loads(content), []
    for provider, login in msgspec.json.decode(content, type=dict[str, _OpencodeLogin]).items():
        if login.type == "oauth" and login.expires:
            lent[provider]["refresh"] = ""  # opencode requires the field.
            advice = "Send that provider a message in `opencode`, which renews it."
            tokens.append(Token(f"opencode's login to {provider}", login.expires / 1000, 0, None, advice))
    secrets = secrets_in([each.get(key) for each in lent.values() for key in ("access", "refresh")], every=True)
    return LoginCopy(orjson.dumps(lent), (*secrets, *secrets_in(lent)), tuple(tokens))


# goose

GOOSE_SECRETS = "secrets.yaml"  # It has the keys on a machine with no keyring.
GOOSE_NO_KEYRING = {"GOOSE_DISABLE_KEYRING": "1"}


def goose_login(folder: Path, environ: Mapping[str, str]) -> Login:
    has_key = (folder / GOOSE_SECRETS).exists() or any(name.endswith("_API_KEY") for name in environ)
    advice = "Set the provider's variable, such as ANTHROPIC_API_KEY, or run `GOOSE_DISABLE_KEYRING=1 goose configure`."
    may_lack_key = (folder / "config.yaml").exists() and not has_key
    warning = f"If goose's provider needs a key, that is in {NO_KEYRING}. {advice}" if may_lack_key else None
    return Login(folder, {GOOSE_SECRETS: _goose_copy}, env=GOOSE_NO_KEYRING, warning=warning)


def _goose_copy(content: bytes) -> LoginCopy:
    try:
        lent = without_refresh_secrets(yaml.safe_load(content))
    except yaml.YAMLError:  # Its message would quote the file.
        raise ValueError("it is not valid YAML") from None
    return LoginCopy(yaml.safe_dump(lent).encode(), tuple(secrets_in(lent, every=True)))


# Copilot

COPILOT_VARIABLES = ("COPILOT_GITHUB_TOKEN", "COPILOT_PROVIDER_BASE_URL")
COPILOT_TOKENS = ("copilotTokens", "authTokens")  # They are in its file on a machine with no keyring.


def copilot_login(folder: Path, environ: Mapping[str, str]) -> Login:
    state = read_settings(folder / "config.json")
    has_token = any(map(state.get, COPILOT_TOKENS)) or any(map(environ.get, COPILOT_VARIABLES))
    advice = "Set COPILOT_GITHUB_TOKEN to a fine-grained token that has only the permission Copilot Requests."
    warning = f"Copilot's login is in {NO_KEYRING}. {advice}" if state.get("loggedInUsers") and not has_token else None
    return Login(folder, {"config.json": _copilot_copy}, warning=warning)


def _copilot_copy(content: bytes) -> LoginCopy:
    lent = without_refresh_secrets(msgspec.convert(parse_json(content.decode("utf-8-sig")), dict[str, Any]))
    return LoginCopy(orjson.dumps(lent), tuple(secrets_in([lent.get(key) for key in COPILOT_TOKENS], every=True)))
