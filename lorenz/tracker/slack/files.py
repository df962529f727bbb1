"""Slack's file storage, which takes the bot's token."""

from collections.abc import Iterator
from urllib.parse import urlsplit

from lorenz.remote.http import HttpClient
from lorenz.tracker.chat.posts import File

DOMAINS = ("slack.com", "slack-gov.com")
SCOPE_FIX = "Give the Slack app the scope files:read, and install it again."


def storage_origins(endpoint: str) -> tuple[str, ...]:
    """An endpoint that is not Slack's is a relay, which has the token anyway and may serve files too."""
    address = urlsplit(endpoint)
    domain = next((domain for domain in DOMAINS if f".{address.hostname}".endswith(f".{domain}")), None)
    own = tuple(f"https://{host}.{domain or DOMAINS[0]}" for host in ("files", "files-origin"))
    return own if domain else (*own, f"{address.scheme}://{address.netloc}")


class Storage(HttpClient):
    def __init__(self, endpoint: str, token: str) -> None:
        self.file_origins = storage_origins(endpoint)
        super().__init__("slack", self.file_origins[-1], {"Authorization": f"Bearer {token}"}, SCOPE_FIX)

    def holds(self, url: str) -> bool:
        return any(url.startswith(f"{origin}/") for origin in self.file_origins)

    def read(self, file: File) -> Iterator[bytes]:
        """Without the scope, Slack sends its sign-in page with status 200."""
        subject = f"slack: the file {file.name}"
        return self.download(file.url, subject, signed_in=True, may_be_html=file.may_be_html, size=file.size)
