"""Which `Host` and `Origin` headers are ours. It keeps web pages on other sites from reading or steering the daemon.

Such a page can point a name of its own at our address (DNS rebinding), but its requests then carry that name.
"""

import ipaddress
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit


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

    def _is_ours(self, host: str) -> bool:
        try:
            name = (urlsplit(f"//{host}").hostname or "").removesuffix(".")
            if name in self.names or name == "localhost" or name.endswith(".localhost"):
                return True
            return ipaddress.ip_address(name).is_loopback or self.bind == "network"
        except ValueError:
            return False
