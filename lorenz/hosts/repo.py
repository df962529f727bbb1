"""`workspace.repo`: each workspace is a git checkout, and its branch outlives it.

A workspace's notes say where its work belongs, so it gets there whatever the workflow says by then.
"""

import hashlib
import re
import shlex
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from posixpath import basename, dirname, join

import msgspec

from lorenz.hosts.changes import save_text
from lorenz.hosts.host import Host
from lorenz.hosts.script import run_script
from lorenz.hosts.workspace import WorkspaceError, explained, is_prepared, note_path
from lorenz.model.repos import credentials_of, is_url, without_credentials
from lorenz.model.state_paths import workspace_name

CACHES = "~/.lorenz/repos"  # Not under the root, which is often a temporary folder: a URL's branches are kept here.
TIMEOUT_MS = 1_800_000
OFFER_TIMEOUT_MS = 30_000  # It holds up the end of a run, and loses nothing if it fails.
MAX_COMPLAINT_CHARACTERS = 1500

_FUNCTIONS = Path(__file__).with_name("repo.sh").read_text(encoding="utf-8")


class Checkout(msgspec.Struct, frozen=True):
    source: str  # Without credentials.
    cache: str
    branch: str
    slot: int

    @property
    def keeper(self) -> str:
        return self.cache if is_url(self.source) else self.source


def branch_name(identifier: str, slot: int, ensemble_size: int) -> str:
    name = workspace_name(identifier)
    if re.search(r"\.\.|\.$|\.lock$", name):  # git refuses these.
        name = f"{name.replace('.', '_')}-{_digest(identifier)}"
    return f"lorenz/{name}-{slot}" if ensemble_size > 1 else f"lorenz/{name}"


def cache_name(source: str) -> str:
    name = re.sub(r"[^\w-]", "_", basename(source.rstrip("/")).removesuffix(".git"), flags=re.ASCII)
    return f"{name[:40]}-{_digest(source)}.git"


def write_note(changes: Path, text: str) -> None:
    """What `lorenz diff` says with that patch."""
    with suppress(OSError):
        save_text(changes.with_suffix(".note"), f"{text}\n")


class Checkouts:
    """Those under one root. Every method raises WorkspaceError."""

    def __init__(self, host: Host, root: str, redact: Callable[[str], str] = str) -> None:
        self._host = host
        self._root = root
        self._redact = redact

    def make(
        self, path: str, repo: str, base: str | None, branch: str, slot: int, cancel: threading.Event | None = None
    ) -> bool:
        """Fill an empty workspace. True if it continues a kept branch."""
        host, login = self._host, credentials_of(repo)
        with explained(f"prepare {path}"):
            source = without_credentials(repo) if is_url(repo) else host.expand(repo)
            checkout = Checkout(source, join(host.expand(CACHES), cache_name(source)), branch, slot)
            host.write(self._note(path), msgspec.json.encode(checkout))
            env = {"LORENZ_GIT_USER": login.user, "LORENZ_GIT_PASSWORD": login.password} if login else {}
            call = f"base={shlex.quote(base or '')}; check_out"
            return "continued" in self._run(f"check out {source}", checkout, path, call, env, cancel)

    def forget(self, path: str) -> None:
        """For a new workspace that is no checkout, where there once may have been one."""
        with explained(f"prepare {path}"):
            self._host.unlink(self._note(path))

    def at(self, path: str) -> Checkout | None:
        with explained(f"read the notes on {path}"):
            try:
                return msgspec.json.decode(self._host.read(self._note(path)), type=Checkout)
            except FileNotFoundError:
                return None
            except msgspec.DecodeError as error:
                raise WorkspaceError(f"{self._note(path)} is damaged ({error}). Delete it to go on.") from None

    def offer(self, path: str) -> str | None:
        """Put what is committed on the kept branch, for review. Says where it is, if there is any."""
        if not (checkout := self.at(path)):
            return None
        with explained(f"update the branch {checkout.branch}"):
            said = self._run(f"update the branch {checkout.branch}", checkout, path, "offer", limit_ms=OFFER_TIMEOUT_MS)
        if "held" in said:
            return (
                f"{checkout.branch} in {self._place(checkout)} lacks the latest commits: it is checked out, or has "
                f"other commits. To get them, run `git pull {shlex.quote(path)}` on it."
            )
        branches = _kept(said)
        return f"What is committed is on the branch {branches[0]} in {self._place(checkout)}." if branches else None

    def keep(self, folder: str) -> Iterator[tuple[int, str]]:
        """Save the work in an issue's folder and its slots. Yields each slot, and where its work is."""
        host = self._host
        with explained(f"save the work in {folder}"):
            inner = (join(folder, name) for name, kind in host.list_folder(folder).items() if kind == "folder")
            slots = [path for path in sorted(inner) if basename(path).isdecimal() and self.at(path)]
            for path in (folder, *slots):
                if (checkout := self.at(path)) and is_prepared(host, self._root, path):
                    apart = [f":!/{basename(slot)}" for slot in slots if dirname(slot) == path]
                    said = self._run(f"save the work in {path}", checkout, path, shlex.join(["keep", *apart]))
                    yield checkout.slot, self._whereabouts(checkout, said)

    def _whereabouts(self, checkout: Checkout, said: list[str]) -> str:
        if not (branches := _kept(said)):
            return "Nothing was changed, so no branch was kept."
        text = f"The work is kept on the branch {', and on '.join(branches)} in {self._place(checkout)}."
        if "diverted" in said:
            text += f" {checkout.branch} was left as it is: it is checked out, or has other commits."
        return text

    def _place(self, checkout: Checkout) -> str:
        return f"{checkout.keeper} on {self._host.name}" if self._host.name else checkout.keeper

    def _note(self, path: str) -> str:
        return note_path(self._root, path, "checkout")

    def _run(
        self,
        action: str,
        checkout: Checkout,
        path: str,
        call: str,
        env: dict[str, str] | None = None,
        cancel: threading.Event | None = None,
        limit_ms: int = TIMEOUT_MS,
    ) -> list[str]:
        """What the script had to tell."""
        names = ("source", "cache", "branch", "keeper")
        variables = " ".join(f"{name}={shlex.quote(getattr(checkout, name))}" for name in names)
        script = f"{_FUNCTIONS}\n{variables}\ntype -P git >/dev/null || fail 'Install git on this machine.'\n{call}"
        result = run_script(self._host, script, path, limit_ms, cancel, env=env)
        if result.status == 0:
            return re.findall(r"^lorenz-says (.*)$", result.end, re.MULTILINE)
        complaint = " ".join(self._redact(re.sub(r"(?m)^lorenz-says .*", "", result.end)).split())
        cause = self._host.outage or (f"git {result.status}" if isinstance(result.status, str) else complaint)
        raise WorkspaceError(f"could not {action}: {cause[-MAX_COMPLAINT_CHARACTERS:]}")


def _kept(said: list[str]) -> list[str]:
    return [line.removeprefix("kept ") for line in said if line.startswith("kept ")]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
