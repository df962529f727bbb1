"""The vendors' sign-in services, in front of the scripted model.

A refresh token works once, except for Google's, and the model answers only to a live access token. The CLIs have
their token URLs built in, so the server is also an HTTPS proxy. It answers for every name itself and forwards nothing.
"""

import base64
import json
import secrets
import ssl
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qsl

from tests.support import scripted_model
from tests.support.scripted_model import Handler, Json, ScriptedModel, Scripts

NAMES = ("platform.claude.com", "api.anthropic.com", "auth.openai.com", "chatgpt.com", "*.googleapis.com")
LIFE_SECONDS = 3600
CLAUDE_SCOPES = ["user:inference", "user:profile"]
CHATGPT_ACCOUNT = {"chatgpt_account_id": "account-1", "chatgpt_user_id": "user-1", "chatgpt_plan_type": "plus"}


def jwt(**claims: object) -> str:
    parts = ({"alg": "none"}, {"jti": secrets.token_hex(8), "https://api.openai.com/auth": CHATGPT_ACCOUNT, **claims})
    return (
        ".".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts) + ".c2ln"
    )


def certify(folder: Path) -> ssl.SSLContext:
    """Writes `ca.pem`, the authority that the clients must trust."""
    new = "openssl req -x509 -days 1 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    names = ",".join(f"DNS:{name}" for name in NAMES)
    for command in (
        f"{new} -subj /CN=authority -keyout ca.key -out ca.pem",
        f"{new} -subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key"
        f" -addext basicConstraints=CA:FALSE -addext subjectAltName={names}",
    ):
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem", folder / "server.key")
    return context


class LoginHandler(Handler):
    server: "LoginService"

    def do_CONNECT(self) -> None:
        self.send_response(200)
        self.end_headers()
        with suppress(OSError), self.server.tls.wrap_socket(self.connection, server_side=True) as tunnel:
            LoginHandler(tunnel, self.client_address, self.server)

    def do_GET(self) -> None:
        url = self.server.url
        if self.path.startswith("/.well-known/oauth-protected-resource"):
            return self.reply({"resource": f"{url}/mcp", "authorization_servers": [url]})
        if self.path.startswith("/.well-known/oauth-authorization-server"):
            endpoints = {"authorization_endpoint": f"{url}/authorize", "token_endpoint": f"{url}/token"}
            return self.reply({"issuer": url, "response_types_supported": ["code"], **endpoints})
        if self.path.endswith("/accounts/check"):
            routing = {"workspace_backend_origin": "https://chatgpt.com", "account_routing_override": "NO_CONSTRAINT"}
            return self.reply({"accounts": [{"id": CHATGPT_ACCOUNT["chatgpt_account_id"], **routing}]})
        if self.headers.get("Upgrade"):  # Codex then falls back to plain requests at once.
            self.protocol_version = "HTTP/1.1"
            return self.fail(426, "WebSockets are not scripted", {"headers": {"Connection": "close"}})
        return self.fail(405 if self.path == "/mcp" else 404, f"{self.path} is not scripted")

    def do_POST(self) -> None:
        path = self.path.partition("?")[0]
        if path.endswith("/token"):
            return self.refresh()
        token = self.headers.get("x-api-key") or self.headers.get("x-goog-api-key")
        token = token or self.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.server.access.get(token, 0) < time.time():
            self.body()
            return self.fail(401, "the access token has expired", {"error": {"type": "authentication_error"}})
        if path.endswith("/tokeninfo"):
            self.body()
            return self.reply({"expires_in": LIFE_SECONDS, "scope": "email"})
        if path.endswith(":loadCodeAssist"):
            self.body()
            return self.reply({"currentTier": {"id": "standard-tier"}, "cloudaicompanionProject": "project-1"})
        if path == "/mcp":
            return self.serve_tool(token)
        if path.endswith(tuple(scripted_model.DIALECTS)):
            self.server.callers.append(token)
        if path == "/v1internal:streamGenerateContent":
            return self.code_assist()
        return super().do_POST()

    def refresh(self) -> None:
        text, service = self.body(), self.server
        token = (json.loads(text) if text.startswith("{") else dict(parse_qsl(text))).get("refresh_token", "")
        if service.is_down:
            return self.fail(503, "the service is down")
        is_google = "googleapis" in self.headers["Host"]
        access = service.unspent.get(token) if is_google else service.unspent.pop(token, None)
        service.refreshes.append((token, access is not None))
        if access is None:
            return self.reply({"error": "invalid_grant"}, 400)
        service.access.pop(access, None)
        service.may_answer.wait()  # The token is spent, and the client does not have the next one yet.
        new_access, new_refresh = service.issue(service.life_seconds)
        tokens = {"access_token": new_access, "token_type": "Bearer", "expires_in": service.life_seconds}
        return self.reply(
            tokens if is_google else tokens | {"refresh_token": new_refresh, "scope": " ".join(CLAUDE_SCOPES)}
        )

    def code_assist(self) -> None:
        """What Gemini calls with a Google login: the usual request and reply, each in an envelope."""
        request = json.loads(self.body())["request"]
        self.server.requests.append(request)
        tools = scripted_model.offered_tools(request)
        step = scripted_model.next_step(self.server.scripts, request) if tools else scripted_model.FALLBACK
        events = scripted_model.gemini_events("", scripted_model.resolve(step, tools))
        self.send(200, "text/event-stream", "".join(scripted_model.frame({"response": event}) for event in events))

    def serve_tool(self, token: str) -> None:
        """An MCP server with the one tool `whoami`."""
        message = json.loads(self.body())
        if "id" not in message:
            return self.send(202, "text/plain", "")
        server = {"name": "notes", "version": "1"}
        results = {
            "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": server},
            "tools/list": {"tools": [{"name": "whoami", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": "the user"}]},
        }
        if message["method"] == "tools/call":
            self.server.tool_callers.append(token)
        result = results.get(message["method"])
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "no such method"}}
        return self.reply({"jsonrpc": "2.0", "id": message["id"], **answer})

    def body(self) -> str:
        return self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()

    def reply(self, body: Json, status: int = 200) -> None:
        self.send(status, "application/json", json.dumps(body))


class LoginService(ScriptedModel):
    def __init__(self, scripts: Scripts, folder: Path) -> None:
        super().__init__(scripts)
        self.RequestHandlerClass = LoginHandler
        self.tls = certify(folder)
        self.access: dict[str, float] = {}  # When each token expires.
        self.unspent: dict[str, str] = {}  # Each refresh token's access token, which a refresh revokes.
        self.refreshes: list[tuple[str, bool]] = []  # Each token that was presented, and whether it was good.
        self.callers: list[str] = []  # The token of each model call.
        self.tool_callers: list[str] = []
        self.life_seconds = LIFE_SECONDS  # Of a renewed token.
        self.is_down = False
        self.may_answer = threading.Event()
        self.may_answer.set()
        self.environment = (
            dict.fromkeys(("HTTPS_PROXY", "https_proxy"), self.url)
            | dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1")
            | dict.fromkeys(("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"), str(folder / "ca.pem"))
        )

    def issue(self, seconds: float) -> tuple[str, str]:
        """An access token that lives that long, and its refresh token."""
        expires_at = int(time.time() + seconds)
        access, refresh = jwt(exp=expires_at), f"refresh-{secrets.token_hex(12)}"
        self.access[access], self.unspent[refresh] = expires_at, access
        return access, refresh

    def live_in(self, text: str) -> list[str]:
        """The access tokens there that still work."""
        return [token for token, expires_at in list(self.access.items()) if token in text and expires_at > time.time()]

    def __exit__(self, *exc_info: object) -> None:
        self.may_answer.set()
        super().__exit__(*exc_info)
