"""Lending the user's login to a run, which cannot reach the agent's usual folder.

The run gets copies of the login's files without the refresh tokens that work only once. When a token nears its end,
the agent's own CLI renews the user's file outside the sandbox, and the copies follow that file.
"""

import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec import DecodeError

from actors.locks import try_lock
from lorenz.hosts.local import LocalHost
from lorenz.model.bridges import Family
from lorenz.sandbox.login_files import claude, codex, others
from lorenz.sandbox.login_files.common import Login, LoginCopy, Token
from lorenz.sandbox.renewal import find_program, renew
from lorenz.workflow.agent_folders import agent_folder

LOCK = ".lorenz-renewal.lock"  # Beside the user's login, so that the runs of all projects share it.
LOOK_SECONDS = 0.25  # A renewal by the user's own CLI may revoke the lent token at once.
PAUSE_SECONDS = 0.02
RETRY_SECONDS = 30
FINDERS: dict[Family, Callable[[Path, Mapping[str, str]], Login]] = {
    "claude": claude.claude_login,
    "codex": codex.codex_login,
    "gemini": others.gemini_login,
    "opencode": others.opencode_login,
    "goose": others.goose_login,
    "copilot": others.copilot_login,
}


class LentLogin:
    """The user's login, lent to one run."""

    def __init__(
        self,
        family: Family,
        folder: Path,
        bridge: Path | None,
        environ: Mapping[str, str],
        *,
        warn: Callable[[str], None],
        on_secret: Callable[[str], None],
    ) -> None:
        """Waits only to renew a login that has expired. `warn` and `on_secret` are later called from another thread.

        The run must be able to read `folder`, and to change neither it nor `bridge`. Raises OSError.
        """
        self._family, self._folder, self._bridge, self._environ = family, folder, bridge, dict(environ)
        self._warn, self._on_secret = warn, on_secret
        self._login = login = FINDERS[family](agent_folder(family, environ), environ)
        self._originals: dict[str, bytes | None] = {}
        self._copies: dict[str, LoginCopy] = {}
        self._next_try: dict[str, float] = {}
        self._warned: set[str] = set()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_fresh, name="login", daemon=True)
        self._names = [name for name in login.files if (login.folder / name).exists()]

        self.env: dict[str, str] = {}
        self.links: dict[str, Path] = {} if login.variable else {name: folder / name for name in self._names}
        for name in login.files.keys() - self._names:  # An earlier run may have had the same folder.
            (folder / name).unlink(missing_ok=True)
        for secret in login.secrets:
            on_secret(secret)
        if login.warning:
            warn(login.warning)
        if self._names:
            self.env = {**login.env, login.variable: str(folder)} if login.variable else {**login.env}
            self._follow()
            for token in self._tokens():
                if token.expires_at <= time.time():
                    self._renew(token)
            self._thread.start()

    def close(self) -> None:
        """Stop renewing. A renewal that has begun is waited for, since cutting it short could log the user out."""
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join()

    def _keep_fresh(self) -> None:
        while not self._closing.wait(LOOK_SECONDS):
            self._follow()
            for token in self._tokens():
                if token.is_due(time.time()) and time.monotonic() >= self._next_try.get(token.name, 0):
                    self._renew(token)

    def _tokens(self) -> list[Token]:
        return [token for copy in self._copies.values() for token in copy.tokens]

    def _follow(self) -> None:
        """Bring the copies up to date with the user's files."""
        for name in self._names:
            path = self._login.folder / name
            try:
                self._lend(name, path.read_bytes() if path.exists() else None)
            except (OSError, ValueError, DecodeError) as error:
                if name not in self._copies or isinstance(error, OSError):  # Else its CLI may be writing it just now.
                    self._warn_once(name, f"The login in {path} cannot be lent to the run: {error}. Log in again.")

    def _lend(self, name: str, original: bytes | None) -> None:
        if original == self._originals.get(name):
            return
        if original is None:  # The user has logged out.
            (self._folder / name).unlink(missing_ok=True)
            self._copies.pop(name, None)
        else:
            copy = self._login.files[name](original)
            for secret in copy.secrets:
                self._on_secret(secret)
            LocalHost().write(str(self._folder / name), copy.content, 0o600)  # The agent never reads half of it.
            self._copies[name] = copy
        self._originals[name] = original

    def _renew(self, token: Token) -> None:
        try:
            self._renew_under_lock(token)
            cause = "the service refused, or could not be reached"
        except OSError as error:
            cause = str(error)
        after = next((each for each in self._tokens() if each.name == token.name), token)
        if after.is_due(time.time()):
            self._next_try[token.name] = time.monotonic() + RETRY_SECONDS
        if after.expires_at > token.expires_at:
            self._warned.discard(token.name)
        elif not self._closing.is_set():
            cause = cause if token.renewal else "it has ended"
            self._warn_once(token.name, f"{token.name} could not be renewed: {cause}. {token.advice}")

    def _renew_under_lock(self, token: Token) -> None:
        if not token.renewal:
            return
        program = find_program(self._family, self._bridge, self._environ)
        while (lock := try_lock(self._login.folder / LOCK)) is None:
            self._pause()
            if not self._still_needs(token):
                return
        with open(lock, "rb"):
            self._follow()
            if self._still_needs(token):
                renew(program, token.renewal, self._environ, lock, self._pause)
        self._follow()

    def _still_needs(self, token: Token) -> bool:
        """Whether the token still needs renewing. Another run, or the user's CLI, may have done it."""
        return token in self._tokens() and not self._closing.is_set()

    def _pause(self) -> None:
        time.sleep(PAUSE_SECONDS)
        self._follow()

    def _warn_once(self, subject: str, warning: str) -> None:
        if subject not in self._warned:
            self._warned.add(subject)
            self._warn(warning)
