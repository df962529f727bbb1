"""Sign-in as a GitHub App, whose private key buys tokens that last an hour."""

import time
from datetime import datetime

import jwt

from lorenz.remote.github import Api
from lorenz.remote.http import Reply
from lorenz.remote.limiter import limiter_for
from lorenz.remote.loose import Json
from lorenz.sdk import ForgeError, ForgeSettings

RENEW_BEFORE_SECONDS = 600  # A token that git is given must last through its push.


class App(Api):
    """The requests that the App makes as itself."""

    def __init__(self, settings: ForgeSettings) -> None:
        super().__init__(settings)
        self.credential_fix = "Check forge.app_id, that the private key is that App's, and this machine's clock."
        self.limiter = limiter_for(settings.endpoint, settings.options["app_id"])
        self._options = settings.options
        self._token, self._renew_at = "", 0.0

    def token(self) -> str:
        """One that is good for this repository alone."""
        if time.time() >= self._renew_at:
            self._renew()
        return self._token

    def forget_token(self) -> None:
        self._renew_at = 0

    def _renew(self) -> None:
        # The installation is looked up each time, since its id changes when the App is installed again.
        found = self._ask("GET", self._below("installation"))
        body = {"repositories": [self.repo.partition("/")[2]]}
        reply = self._ask("POST", f"app/installations/{int(found.data['id'])}/access_tokens", body)
        lifetime = reply.seconds_until(datetime.fromisoformat(reply.data["expires_at"]).timestamp())
        self._token, self._renew_at = reply.data["token"], time.time() + lifetime - RENEW_BEFORE_SECONDS

    def _ask(self, method: str, path: str, body: Json | None = None) -> Reply:
        headers = {"Authorization": f"Bearer {self._proof()}"}
        reply = self.request(method, path, json=body, headers=headers, write=False, accept=(404,))
        if reply.status == 404:
            raise ForgeError(
                f"the GitHub App {self._options['app_id']} is not installed on {self.repo}. "
                "Install it there, or correct forge.repo."
            )
        return reply

    def _proof(self) -> str:
        now = int(time.time())
        # GitHub allows ten minutes. A minute is left at each end, for a clock that is off.
        claims = {"iss": self._options["app_id"], "iat": now - 60, "exp": now + 540}
        key = str(self._options["private_key"]).replace("\\n", "\n")  # A variable often holds it on one line.
        try:
            proof = jwt.encode(claims, key, "RS256")
        except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
            raise ForgeError(
                "the GitHub App's private key is not an RSA key in PEM form with no passphrase. "
                "Give forge.private_key the text of the .pem file from the App's settings."
            ) from None
        self._redactor.learn(proof)
        return proof
