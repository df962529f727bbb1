"""A user who has logged in to an agent, at the mock of its vendor's service."""

import hashlib
import json
import os
from pathlib import Path

from tests.support.agents import published
from tests.support.login_service import CHATGPT_ACCOUNT, CLAUDE_SCOPES, LIFE_SECONDS, jwt

FILES = {"claude": ".claude/.credentials.json", "codex": ".codex/auth.json", "gemini": ".gemini/oauth_creds.json"}
EMAIL = "user@example.com"


class User:
    def __init__(self, family, home: Path, service):
        self.family, self.home, self.service = family, home, service
        self.file = home / FILES[family]
        self.bridge = Path(published.command(family).split()[0]).resolve()
        env = published.environment(family, home, service.url, codex_login=True) | service.environment
        self.env = {name: value for name, value in env.items() if not name.endswith(("_API_KEY", "GEMINI_BASE_URL"))}
        self.file.parent.mkdir(exist_ok=True)
        if family == "codex":  # With a ChatGPT login it would compress its requests.
            with (home / ".codex/config.toml").open("a") as config:
                config.write("enable_request_compression = false\n")
        if family == "gemini":
            choice = {"security": {"auth": {"selectedType": "oauth-personal"}}}
            (home / ".gemini/settings.json").write_text(json.dumps(published.GEMINI_SETTINGS | choice))
            (home / ".gemini/google_accounts.json").write_text(json.dumps({"active": EMAIL, "old": []}))

    def log_in(self, seconds=LIFE_SECONDS, **other_logins):
        """The access token lives that long. Returns it, and the refresh token."""
        access, refresh = self.service.issue(seconds)
        expires_at = self.service.access[access] * 1000
        if self.family == "claude":
            tokens = {"accessToken": access, "refreshToken": refresh, "expiresAt": expires_at}
            self._save(claudeAiOauth=tokens | {"scopes": CLAUDE_SCOPES, "subscriptionType": "max"}, **other_logins)
        elif self.family == "codex":
            tokens = {"access_token": access, "refresh_token": refresh, "id_token": jwt(email=EMAIL)}
            tokens["account_id"] = CHATGPT_ACCOUNT["chatgpt_account_id"]
            self._save(auth_mode="chatgpt", OPENAI_API_KEY=None, tokens=tokens, last_refresh="2025-01-01T00:00:00Z")
        else:
            self._save(access_token=access, refresh_token=refresh, expiry_date=expires_at, token_type="Bearer")
        return access, refresh

    def mcp_login(self, seconds):
        """Claude's, to a server `notes` that the user added for all projects."""
        access, refresh = self.service.issue(seconds)
        server = {"type": "http", "url": f"{self.service.url}/mcp", "headers": {}}
        (self.home / ".claude.json").write_text(json.dumps({"mcpServers": {"notes": server}}))
        digest = hashlib.sha256(json.dumps(server, separators=(",", ":")).encode()).hexdigest()
        login = {"serverName": "notes", "serverUrl": server["url"], "clientId": "client-1"}
        login |= {"accessToken": access, "refreshToken": refresh, "expiresAt": self.service.access[access] * 1000}
        return {"mcpOAuth": {f"notes|{digest[:16]}": login}}

    def _save(self, **fields):
        draft = self.file.with_name("draft")
        draft.write_text(json.dumps(fields))
        os.replace(draft, self.file)

    def refresh_tokens(self):
        """Those in the user's file that the service would still take."""
        text = self.file.read_text()
        return [token for token in list(self.service.unspent) if token in text]
