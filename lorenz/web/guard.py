"""Who may call. The checks of `Host` and `Origin` keep pages on other sites from reading or steering the daemon.

Such a page can point a name of its own at our address (DNS rebinding), but its requests then carry that name.
"""

import hmac
import ipaddress
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

# Who may call a route without the control token: anyone, anyone on this machine, or nobody.
Access = Literal["public", "local", "closed"]


def bearer_token(headers: Mapping[str, str]) -> bytes:
    """Empty if there is none."""
    scheme, _, token = headers.get("Authorization", "").partition(" ")
    return token.strip().encode() if scheme.lower() == "bearer" else b""


def holds_token(headers: Mapping[str, str], token: str) -> bool:
    """The only header that a page can set on a WebSocket is its list of protocols."""
    protocols = (name.strip().removeprefix("bearer.") for name in headers.get("Sec-WebSocket-Protocol", "").split(","))
    offered = (bearer_token(headers), *(name.encode() for name in protocols))
    return any(hmac.compare_digest(each, token.encode()) for each in offered)


@dataclass(frozen=True)
class Guard:
    bind: Literal["loopback", "network", "unix"]
    names: Collection[str] = ()  # In lower case: those that are ours beside `localhost`.

    def objection(self, host: str, origin: str | None) -> str | None:
        if self.bind != "unix" and not self._is_ours(host):
            return f"Host {host!r} is not this server. Use localhost, the server's address, or the name in server.host."
        if origin is not None and origin.lower() not in (f"http://{host.lower()}", f"https://{host.lower()}"):
            return f"Origin {origin!r} is not this server. Pages on other sites may not call it."
        return None

    def needs_token(self, access: Access) -> bool:
        """A caller on loopback may be an agent, so closed routes need the token there too."""
        return access == "closed" or (access == "local" and self.bind == "network")

    def _is_ours(self, host: str) -> bool:
        try:
            name = (urlsplit(f"//{host}").hostname or "").removesuffix(".")
            if name in self.names or name == "localhost" or name.endswith(".localhost"):
                return True
            return ipaddress.ip_address(name).is_loopback or self.bind == "network"
        except ValueError:
            return False
