"""Codex's login: a ChatGPT account or an API key."""

import base64
import re
from collections.abc import Mapping
from pathlib import Path

import msgspec
import orjson

from lorenz.sandbox.login_files.common import (
    NO_KEYRING,
    Login,
    LoginCopy,
    Token,
    json_lines,
    read_bytes_if_any,
    secrets_in,
    without_refresh_secrets,
)
from lorenz.sandbox.renewal import Renewal

CODEX_MARGIN_SECONDS = 600  # In a token's last 300, the Codex in the sandbox would try to renew it.
# That Codex would take the service's refusal as final. After a request that cannot be sent, it reads its file again.
# The run's error shows this URL if the token is still refused after Codex's retries.
CODEX_NO_RENEWAL = {"CODEX_REFRESH_TOKEN_URL_OVERRIDE": "lorenz:login-refused--run-codex-login"}
_CODEX_STORE = re.compile(rb"""^\s*cli_auth_credentials_store\s*=\s*["'](\w+)""", re.MULTILINE)


class _CodexTokens(msgspec.Struct):
    """A ChatGPT login in `auth.json`."""

    access_token: str
    refresh_token: str = ""


class _CodexAuth(msgspec.Struct):
    """What Lorenz reads of `auth.json`."""

    auth_mode: str | None = None
    key: str | None = msgspec.field(name="OPENAI_API_KEY", default=None)
    tokens: _CodexTokens | None = None


class _JwtClaims(msgspec.Struct):
    """What Lorenz reads of an access token."""

    exp: float


def codex_login(folder: Path, environ: Mapping[str, str]) -> Login:
    store = _CODEX_STORE.findall(read_bytes_if_any(folder / "config.toml"))[:1]
    has_chosen_keyring = store == [b"auto"] and not (folder / "auth.json").exists()
    if store == [b"keyring"] or has_chosen_keyring:
        advice = f'Set cli_auth_credentials_store = "file" in {folder / "config.toml"}, and run `codex login`.'
        return Login(folder, {}, warning=f"Codex is set to keep its login in {NO_KEYRING}. {advice}")
    return Login(folder, {"auth.json": _codex_copy}, env=CODEX_NO_RENEWAL)


def _codex_copy(content: bytes) -> LoginCopy:
    auth, tokens = msgspec.json.decode(content, type=_CodexAuth), []
    lent = without_refresh_secrets(orjson.loads(content))
    if auth.tokens:
        lent["tokens"]["refresh_token"] = ""  # Codex requires the field.
        uses_chatgpt = auth.auth_mode == "chatgpt" if auth.auth_mode else not auth.key
        if uses_chatgpt and (expires_at := _expiry(auth.tokens.access_token)) is not None:
            renewal = _codex_renewal() if auth.tokens.refresh_token else None
            tokens.append(Token("Codex's login", expires_at, CODEX_MARGIN_SECONDS, renewal, "Run `codex login`."))
    return LoginCopy(orjson.dumps(lent), tuple(secrets_in(lent)), tuple(tokens))


def _codex_renewal() -> Renewal:
    requests = json_lines(
        {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "lorenz", "version": "1"}}},
        {"method": "initialized"},
        {"id": "lorenz-renewal", "method": "account/read", "params": {"refreshToken": True}},
    )
    return Renewal(("app-server",), requests, last_answer=b"lorenz-renewal")


def _expiry(jwt: str) -> float | None:
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(jwt.split(".")[1] + "=="), type=_JwtClaims).exp
    except (IndexError, ValueError, msgspec.DecodeError):
        return None
