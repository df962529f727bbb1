"""Who Lorenz is to Linear: the owner of a key, or an OAuth application's own user."""

from dataclasses import dataclass, field
from functools import cache, partial
from urllib.parse import urljoin

from lorenz.model.json_values import dig, first_text
from lorenz.remote.errors import RemoteError, excerpt
from lorenz.remote.http import HttpClient
from lorenz.remote.renewal import Tokens
from lorenz.sdk import TrackerSettings

APP_FIX = (
    "Check tracker.client_id and tracker.client_secret, and that the application has client credentials turned on "
    "in Linear's settings, under API."
)


@dataclass(frozen=True)
class App:
    client_id: str
    client_secret: str = field(repr=False)
    scopes: tuple[str, ...]


Credential = str | App  # A string is the whole value of the header `Authorization`.


def credential_of(settings: TrackerSettings) -> Credential:
    options = settings.options
    if "client_id" not in options:
        return settings.api_key or ""
    return App(options["client_id"], options["client_secret"], tuple(options["scopes"]))


@cache
def tokens_of(app: App, endpoint: str) -> Tokens:
    """An application's tokens, which the client and the tools share and a reload keeps.

    Linear limits how many an application may have.
    """
    return Tokens(partial(_new_token, app, endpoint))


def _new_token(app: App, endpoint: str) -> tuple[str, float]:
    client = HttpClient("linear oauth", urljoin(endpoint.rstrip("/"), "oauth/token"), {}, APP_FIX)
    client.keep_secret(app.client_secret)
    form = {"client_id": app.client_id, "client_secret": app.client_secret, "scope": ",".join(app.scopes)}
    form["grant_type"] = "client_credentials"
    reply = client.request("POST", form=form, write=False, accept=(400, 401), expect_json=False)
    token, lifetime = first_text(reply.data, "access_token"), dig(reply.data, "expires_in")
    if token and isinstance(lifetime, int | float):
        return token, lifetime
    # Only these fields are shown, since the rest of an odd reply might hold a token.
    said = excerpt(client.redact(first_text(reply.data, "error_description", "error") or "the reply has no token"))
    raise RemoteError(f"linear oauth status {reply.status}: {said.rstrip('.')}. {APP_FIX}", reply.status)
