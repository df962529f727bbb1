"""Which proxy a connection goes through, by one rule for HTTP and WebSockets."""

from base64 import b64encode
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

from requests.utils import get_environ_proxies, select_proxy

from lorenz.remote.errors import RemoteError

LOGIN_REQUIRED = 407
# In two pieces, since the event log masks whatever looks like a login in an address.
FORM = "http:// and then USER:PASSWORD@HOST:PORT, with any # / ? or % of the password written as %23 %2F %3F or %25"


@dataclass(frozen=True)
class Proxy:
    scheme: str
    address: str  # Its host and port.
    setting: str  # Where the user named it.
    login: tuple[str, str] | None = field(repr=False)

    @property
    def url(self) -> str:
        """The address with its password. Give it only to libraries, and never put it in a message."""
        login = ":".join(quote(part, safe="") for part in self.login) + "@" if self.login else ""
        return f"{self.scheme}://{login}{self.address}"

    @property
    def headers(self) -> dict[str, str]:
        if not self.login:
            return {}
        return {"Proxy-Authorization": f"Basic {b64encode(':'.join(self.login).encode()).decode()}"}

    def refusal(self, host: str, status: int) -> str:
        """The cause and the fix, when it answers with a status of its own."""
        if status == LOGIN_REQUIRED:
            cause = "refused the login" if self.login else "wants a login"
            return f"the proxy {self.address} {cause} (status {status}). Set {self.setting} to {FORM}."
        fix = f"Have it allow {host}, or add that host to NO_PROXY."
        return f"the proxy {self.address} did not connect to {host} (status {status}). {fix}"

    def failure(self, host: str, cause: str) -> str:
        """Likewise, when it gives no answer."""
        fix = f"Check {self.setting}, or add {host} to NO_PROXY."
        return f"the connection through the proxy {self.address} failed ({cause}). {fix}"


def proxy_for(url: str) -> Proxy | None:
    """For an http or https address, by the proxy variables and NO_PROXY, or else by macOS's settings."""
    named = get_environ_proxies(url)
    if not (value := select_proxy(url, named)):
        return None
    scheme = urlsplit(url).scheme
    return parse(value, f"{scheme.upper()}_PROXY" if scheme in named else "ALL_PROXY")


def parse(value: str, setting: str) -> Proxy:
    """The libraries' own errors about a faulty address would quote its password."""
    faulty = RemoteError(f"{setting} is not a proxy's address. Write it as {FORM}.")
    try:
        parts = urlsplit(value.strip() if "://" in value else f"http://{value.strip()}")
        port = parts.port
    except ValueError:
        raise faulty from None
    if parts.scheme.startswith("socks"):
        raise RemoteError(f"{setting} names a SOCKS proxy, which Lorenz can't use. Name an HTTP proxy in HTTPS_PROXY.")
    has_split_password = "@" in parts.path + parts.query + parts.fragment
    if parts.scheme not in ("http", "https") or not parts.hostname or port == 0 or has_split_password:
        raise faulty
    login = (unquote(parts.username), unquote(parts.password or "")) if parts.username else None
    return Proxy(parts.scheme, parts.netloc.rpartition("@")[2], setting, login)
