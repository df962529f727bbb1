"""Finding a running daemon, and calling its API."""

import http.client
import json
import socket
import ssl
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlencode, urlsplit

import click

from lorenz.cli.text import harmless
from lorenz.cli.workflows import locate, peek
from lorenz.model.daemon import Endpoint, LockRecord
from lorenz.model.json_values import Json
from lorenz.model.lock import find_lock

TIMEOUT_SECONDS = 20
LOOPBACK = {"localhost": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}


class ApiError(click.ClickException):
    """A failure with one of the API's error codes."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(harmless(message))
        self.code = code


class Unreachable(ApiError):
    """Nothing answered at the daemon's address, or something other than Lorenz did."""

    def __init__(self, address: str, cause: object) -> None:
        super().__init__("daemon_unreachable", f"daemon_unreachable: no Lorenz daemon answers at {address}: {cause}")


class NotRunning(ApiError):
    """No daemon runs this workflow."""

    def __init__(self, path: Path) -> None:
        from lorenz.cli.orphans import orphans_of  # Slow to import, and needless while a daemon answers.

        hint = "Start one with `lorenz`." if path.exists() else "There is no such file; name yours with --workflow."
        self.orphans = orphans_of(path)
        if self.orphans:
            names = ", ".join(job.folder.name for job in self.orphans)
            hint = f"Still running without one: {names}. `lorenz` adopts them, and `lorenz stop` ends them."
        super().__init__("daemon_not_running", f"daemon_not_running: no daemon runs {path}. {hint}")


@dataclass(frozen=True)
class Client:
    """Calls one daemon's API. Every method raises ApiError."""

    endpoint: Endpoint
    token: str | None = None
    lock: LockRecord | None = None  # Set if the endpoint is this lock's.

    def runs(self, query: dict[str, str]) -> Json:
        return self.get("/api/v1/runs", **query)

    def events(self, issue: str | None, limit: int, after: int | None) -> list[Json]:
        return list(self.get("/api/v1/events", issue=issue, limit=limit, after=after)["events"])

    def timeline(
        self, issue: str, limit: int, before: int | None = None, after: int | None = None, mark: int | None = None
    ) -> Json:
        return self.get(issue_route(issue, "timeline"), limit=limit, before=before, after=after, mark=mark)

    def changes(self, issue: str) -> Json:
        return self.get(issue_route(issue, "diff"))

    def tasks(self) -> Json:
        return self.get("/api/v1/tasks")

    def tasks_json(self) -> bytes:
        """Not decoded, since it may be many megabytes."""
        status, text = self._request("GET", "/api/v1/tasks", None, {})
        if status >= 300 or not text.startswith(b"{"):
            self._decode(status, text)  # It raises the error.
        return text

    def restore(self, issue: str) -> Json:
        return self.post(issue_route(issue, "restore"))

    def get(self, path: str, /, **query: object) -> Json:
        given = urlencode({name: value for name, value in query.items() if value is not None}, errors="replace")
        return self._call("GET", f"{path}?{given}" if given else path, None, {})

    def post(self, path: str, body: Json | None = None) -> Json:
        return self._call("POST", path, json.dumps(body or {}).encode(), {"Content-Type": "application/json"})

    def _call(self, method: str, path: str, body: bytes | None, headers: dict[str, str]) -> Json:
        return self._decode(*self._request(method, path, body, headers))

    def _request(self, method: str, path: str, body: bytes | None, headers: dict[str, str]) -> tuple[int, bytes]:
        address = self.endpoint.address
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        connection, prefix = self._connection()
        try:
            connection.request(method, prefix + path, body, headers)
            response = connection.getresponse()
            return response.status, response.read()
        except ssl.SSLCertVerificationError as error:
            from lorenz.remote import tls

            raise Unreachable(address, tls.refusal(connection.host, error)) from None
        except (OSError, http.client.HTTPException, UnicodeError) as error:
            raise Unreachable(address, getattr(error, "strerror", None) or error) from None
        finally:
            connection.close()

    def _decode(self, status: int, text: bytes) -> Json:
        try:
            reply = json.loads(text)
        except ValueError:
            reply = None
        match reply:
            case dict() if status < 300:
                return reply
            case {"error": {"code": str(code), "message": str(message)}}:
                raise ApiError(code, message)
        raise Unreachable(self.endpoint.address, f"it sent HTTP {status} and no Lorenz reply")

    def _connection(self) -> tuple[http.client.HTTPConnection, str]:
        """http.client knows nothing of proxies, so none sees the control token."""
        if self.endpoint.kind != "http":
            return _UnixConnection(self.endpoint.address), ""
        url = urlsplit(self.endpoint.address)
        (host, port), prefix = _host_and_port(self.endpoint.address), url.path.rstrip("/")
        if url.scheme != "https":
            return http.client.HTTPConnection(host, port, timeout=TIMEOUT_SECONDS), prefix
        from lorenz.remote import tls

        return http.client.HTTPSConnection(host, port, timeout=TIMEOUT_SECONDS, context=tls.context()), prefix


class _UnixConnection(http.client.HTTPConnection):
    """HTTP over a Unix socket."""

    def __init__(self, path: str) -> None:
        super().__init__("localhost")
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(TIMEOUT_SECONDS)
        self.sock.connect(self._path)


def discover(
    workflow: Path, url: str | None = None, port: int | None = None, token: str | None = None
) -> Client | None:
    """The daemon at `url`, else at `port`, else the one that holds the workflow's lock. The file may be broken."""
    token = (token or "").strip()
    if not (token.isascii() and token.isprintable()):
        raise click.ClickException("--control-token must be what `lorenz token` prints")
    lock = find_lock(workflow)
    if url is None and port is None:
        return Client(lock.endpoint, token or lock.control_token, lock) if lock else None
    held = _host_and_port(lock.endpoint.address) if lock and lock.endpoint.kind == "http" else None
    if url is None:
        host = held[0] if held else _configured_host(workflow)
        url = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    url = url.strip() if "://" in url else f"http://{url.strip()}"
    if _host_and_port(url) == held and lock:
        return Client(Endpoint("http", url), token or lock.control_token, lock)
    return Client(Endpoint("http", url), token or None)  # The lock's token goes to nobody but the lock's owner.


def connect(
    workflow: str | None = None,
    url: str | None = None,
    port: int | None = None,
    control_token: str | None = None,
    workflow_path: str | None = None,
) -> Client:
    """The daemon that a command's options name. Raises NotRunning."""
    path = locate(workflow_path, workflow)
    client = discover(path, url, port, control_token)
    # Without a token, whoever listens on server.port can only refuse, and is likely another project's daemon.
    if client is None and control_token:
        configured_port = peek(path).server.port
        client = discover(path, None, configured_port, control_token) if configured_port else None
    if client is None:
        raise NotRunning(path)
    return client


def issue_route(issue: str, action: str) -> str:
    return f"/api/v1/issues/{quote(issue, safe='')}/{action}"


def dashboard_link(address: str, token: str | None) -> str:
    """A browser keeps the part after `#` to itself, so the token reaches no server's log."""
    address = address.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
    return f"{address}#token={token}" if token else address


def _configured_host(workflow: Path) -> str:
    try:
        return peek(workflow).server.host
    except click.ClickException:
        return "127.0.0.1"


def _host_and_port(address: str) -> tuple[str, int]:
    try:
        url = urlsplit(address)
        if url.hostname and url.scheme in ("http", "https") and " " not in address:
            usual = 443 if url.scheme == "https" else 80
            return LOOPBACK.get(url.hostname, url.hostname), usual if url.port is None else url.port
    except ValueError:
        pass
    raise click.ClickException(f"--url must look like http://127.0.0.1:4040, and {address!r} does not")
