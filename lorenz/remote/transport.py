"""Makes requests and urllib3 connect as `tls` and `proxies` say, and describes the ways in which that fails."""

import re
import ssl
from typing import Any, NamedTuple

import urllib3
from requests.adapters import HTTPAdapter
from urllib3.connection import HTTPSConnection

from lorenz.remote import proxies, tls


class _Connection(HTTPSConnection):
    def connect(self) -> None:
        self.ssl_context, self.ca_certs = tls.context(), None
        if self.proxy and self.proxy.scheme == "https" and self.proxy_config:
            self.proxy_config = self.proxy_config._replace(ssl_context=tls.context())
        super().connect()


class _Pool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _Connection


def use_system_certificates(manager: urllib3.PoolManager) -> None:
    manager.pool_classes_by_scheme = {"http": urllib3.HTTPConnectionPool, "https": _Pool}


class Adapter(HTTPAdapter):
    def __init__(self) -> None:
        super().__init__(pool_maxsize=32)
        use_system_certificates(self.poolmanager)

    def proxy_manager_for(self, proxy: str, **options: Any) -> urllib3.PoolManager:
        manager: urllib3.PoolManager = super().proxy_manager_for(proxy, **options)
        use_system_certificates(manager)
        return manager

    def proxy_headers(self, proxy: str) -> dict[str, str]:
        """requests would send a password as Latin-1, and WebSockets send it as UTF-8."""
        return proxies.parse(proxy, "the proxy").headers


class Obstacle(NamedTuple):
    """A refused certificate or a failing proxy, which kept a request from its server."""

    message: str  # The cause and the fix.
    may_pass: bool
    may_have_arrived: bool = False


def causes_of(failure: BaseException) -> list[BaseException]:
    """From the failure itself to its first cause."""
    causes = [failure]
    while cause := causes[-1].__cause__ or causes[-1].__context__:
        causes.append(cause)
    return causes


def never_connected(failure: BaseException) -> bool:
    # urllib3 counts a refused connection and an unknown host as kinds of ConnectTimeoutError.
    return any(isinstance(cause, urllib3.exceptions.ConnectTimeoutError) for cause in causes_of(failure))


def timed_out(failure: BaseException) -> bool:
    return any(isinstance(cause, TimeoutError) for cause in causes_of(failure))


def obstacle(failure: BaseException, host: str, proxy: proxies.Proxy | None) -> Obstacle | None:
    causes = causes_of(failure)
    for cause in causes:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return Obstacle(tls.refusal(host, cause), may_pass=False)
    if not proxy:
        return None
    for cause in causes:
        if refused := re.match(r"Tunnel connection failed: (\d+)", str(cause)):  # http.client has no type for it.
            status = int(refused[1])
            return Obstacle(proxy.refusal(host, status), may_pass=status >= 500)
    if any(isinstance(cause, urllib3.exceptions.ProxyError) for cause in causes):
        # urllib3 also blames the proxy for a connection that breaks after the request was sent.
        message = proxy.failure(host, str(causes[-1])[:200])
        return Obstacle(message, may_pass=True, may_have_arrived=not never_connected(failure))
    return None
