"""The route table, and the servers that put it on the daemon's sockets."""

import ipaddress
import socket
import threading
from collections.abc import Callable, Sequence
from typing import Any

from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPServerRequest
from tornado.iostream import IOStream
from tornado.web import Application, RequestHandler

from lorenz.web.api import attaching, control, conversation, history, issues, landing, review, status, steering, tasks
from lorenz.web.api.route import OpenRoute
from lorenz.web.feed import Feed
from lorenz.web.guard import Access, Guard, holds_token
from lorenz.web.handler import MAX_DRAINED_BYTES, UNAUTHORIZED, Refuse
from lorenz.web.mcp import Mcp
from lorenz.web.pages import Page

Routes = Sequence[tuple[str, type[RequestHandler]]]

MCP_ROUTES: Routes = [("/mcp", Mcp)]
PAGE_ROUTES: Routes = [("/", Page), ("/assets/(.+)", Page)]
ALL_ROUTES: Routes = [
    *MCP_ROUTES,
    *PAGE_ROUTES,
    ("/ws", Feed),
    ("/health", status.Health),
    ("/metrics", status.Metrics),
    ("/api/v1/about", status.About),
    ("/api/v1/state", status.State),
    ("/api/v1/daemon", status.Daemon),
    ("/api/v1/actors", status.Actors),
    ("/api/v1/why", status.Why),
    ("/api/v1/top", status.Top),
    ("/api/v1/top/([^/]+)/([^/]+)", status.TopPatch),
    ("/api/v1/tasks", tasks.Tasks),
    ("/api/v1/runs", history.Runs),
    ("/api/v1/overview", history.Overview),
    ("/api/v1/history", history.History),
    ("/api/v1/refresh", control.Poll),
    ("/api/v1/stop", control.Stop),
    ("/api/v1/restart", control.Restart),
    ("/api/v1/events", issues.Events),
    ("/api/v1/issues/([^/]+)/why", issues.Why),
    ("/api/v1/issues/([^/]+)/diff", issues.Diff),
    ("/api/v1/issues/([^/]+)/conversation", conversation.Conversation),
    ("/api/v1/issues/([^/]+)/review", review.Review),
    ("/api/v1/issues/([^/]+)/review/([^/]+)", review.ReviewLines),
    ("/api/v1/issues/([^/]+)/timeline", issues.Timeline),
    ("/api/v1/issues/([^/]+)/approvals", issues.Approvals),
    ("/api/v1/(pause|resume)", steering.DaemonOrder),
    ("/api/v1/issues", steering.AddIssue),
    ("/api/v1/land", landing.LandIssues),
    ("/api/v1/issues/([^/]+)/land", landing.LandIssue),
    ("/api/v1/issues/([^/]+)/rework", steering.Rework),
    ("/api/v1/issues/([^/]+)/attach", attaching.Attach),
    ("/api/v1/issues/([^/]+)/detach", attaching.Detach),
    ("/api/v1/issues/([^/]+)/move", steering.MoveIssue),
    ("/api/v1/issues/([^/]+)/restore", tasks.Restore),
    ("/api/v1/issues/([^/]+)/(say|cancel|retry|approve|deny)", steering.IssueOrder),
    ("/api/v1/([^/]+)", status.Issue),  # Last: it takes any other name for an issue's.
]


def access_to(handler: type[RequestHandler]) -> Access:
    """A route is closed unless it is declared open."""
    if handler in (Page, Mcp, status.Health):  # They hold nothing of the operator's, or check a token themselves.
        return "public"
    return "local" if handler in (Feed, Refuse) or issubclass(handler, OpenRoute) else "closed"


class GuardedApplication(Application):
    """It checks each request before any handler gets it, so no route has to."""

    def find_handler(self, request: HTTPServerRequest, **arguments: Any) -> Any:
        guard: Guard = self.settings["guard"]
        if objection := guard.objection(request.host, request.headers.get("Origin")):
            forbidden = {"status": 403, "code": "forbidden", "message": objection}
            return self.get_handler_delegate(request, Refuse, forbidden)
        found = super().find_handler(request, **arguments)
        needs_token = guard.needs_token(access_to(found.handler_class))
        if needs_token and not holds_token(request.headers, self.settings["token"]()):
            return self.get_handler_delegate(request, Refuse, UNAUTHORIZED)
        return found


class Server(HTTPServer):
    callers = 0  # Connections that are open.

    def handle_stream(self, stream: IOStream, address: Any) -> None:
        self.callers += 1
        super().handle_stream(stream, address)

    def on_close(self, server_conn: object) -> None:
        self.callers -= 1
        super().on_close(server_conn)


def listen(
    listener: socket.socket, routes: Routes, token: Callable[[], str], host: str = "", **settings: Any
) -> Server:
    """`token` gives the token in force. `host` is the name that the listener was bound by.

    The routes find `settings` in their own.
    """
    application = GuardedApplication(
        list(routes),
        **settings,
        token=token,
        guard=_guard(listener, host),
        websocket_ping_interval=30,
        websocket_max_message_size=64 << 10,
        default_handler_class=Refuse,
        default_handler_args={"status": 404, "code": "not_found", "message": "Route not found"},
        log_function=lambda _handler: None,
    )
    server = Server(application, max_body_size=MAX_DRAINED_BYTES, idle_connection_timeout=60, body_timeout=60)
    listener.setblocking(False)
    server.add_socket(listener)
    return server


def _guard(listener: socket.socket, configured: str) -> Guard:
    if listener.family == socket.AF_UNIX:
        return Guard("unix")
    names = {configured.lower()}
    if ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
        return Guard("loopback", names)
    machine = socket.gethostname().lower()
    short = machine.partition(".")[0]
    names |= {machine, short, f"{short}.local"}
    # The full name may take a slow DNS query.
    threading.Thread(target=lambda: names.add(socket.getfqdn().lower()), daemon=True).start()
    return Guard("network", names)
