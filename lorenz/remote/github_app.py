"""Signs in as a GitHub App, whose private key is exchanged for tokens that last an hour."""

import time
from datetime import datetime

from lorenz.model.json_values import Json
from lorenz.remote.errors import ServiceError
from lorenz.remote.github import Api
from lorenz.remote.http import Reply
from lorenz.remote.limiter import limiter_for
from lorenz.remote.renewal import Tokens
from lorenz.sdk import ForgeSettings, TrackerSettings


def sign_in_as_app(api: Api, settings: TrackerSettings | ForgeSettings, permissions: str) -> None:
    api.tokens = Tokens(_App(settings).new_token)
    # The quota is the installation's, whichever of its tokens is in use.
    api.limiter = limiter_for(api.base_url, settings.options["app_id"], api.repo.partition("/")[0])
    api.credential_fix = f"Check that the GitHub App has {permissions}."


class _App(Api):
    """The requests that the App makes as itself."""

    def __init__(self, settings: TrackerSettings | ForgeSettings) -> None:
        super().__init__(settings)
        self.credential_fix = (
            f"Check {self._section}.app_id, that the private key is that App's, and this machine's clock."
        )
        self.limiter = limiter_for(self.base_url, settings.options["app_id"])
        self._options = settings.options

    def new_token(self) -> tuple[str, float]:
        """A token for this repository alone, and its lifetime."""
        # The installation is looked up each time, since its id changes when the App is installed again.
        found = self._ask("GET", self._below("installation"))
        body = {"repositories": [self.repo.partition("/")[2]]}
        try:
            reply = self._ask("POST", f"app/installations/{int(found.data['id'])}/access_tokens", body)
            end = datetime.fromisoformat(reply.data["expires_at"])
            return reply.data["token"], reply.seconds_until(end.timestamp())
        except (LookupError, TypeError, ValueError):
            fix = f"If this lasts, check {self._section}.endpoint, and whether a proxy answers in its place."
            raise ServiceError(f"github api: the reply has no token for the App. {fix}") from None

    def _ask(self, method: str, path: str, body: Json | None = None) -> Reply:
        headers = {"Authorization": f"Bearer {self._signed_jwt()}"}
        reply = self.request(method, path, json=body, headers=headers, write=False, accept=(404,))
        if reply.status == 404:
            raise ServiceError(
                f"the GitHub App {self._options['app_id']} is not installed on {self.repo}. "
                f"Install it there, or correct {self._section}.repo."
            )
        return reply

    def _signed_jwt(self) -> str:
        import jwt  # It is slow to import, and most users sign in with a token.

        now = int(time.time())
        # GitHub allows ten minutes. A minute is left at each end, for a clock that is off.
        claims = {"iss": self._options["app_id"], "iat": now - 60, "exp": now + 540}
        key = str(self._options["private_key"]).replace("\\n", "\n")  # A variable often holds it on one line.
        try:
            signed = jwt.encode(claims, key, "RS256")
        except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
            raise ServiceError(
                "the GitHub App's private key is not an RSA key in PEM form with no passphrase. "
                f"Give {self._section}.private_key the text of the .pem file from the App's settings."
            ) from None
        self.keep_secret(signed)
        return signed
