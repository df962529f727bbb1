"""What a destination means. `ssh -G` says, so aliases, `Include` and `Match` work as they do for `ssh`."""

import getpass
import os
import re
import shlex
import subprocess
from collections import defaultdict
from fnmatch import fnmatchcase

from lorenz.hosts.host import UnreachableError

_DESTINATION = re.compile(r"(?P<user>[^/]*@)?(?:\[(?P<v6>[^\]]+)\]|(?P<host>[^:]+))(?::(?P<port>\d+))?")


class RefusedError(UnreachableError):
    """A failure to connect that trying again would not mend."""


class Config:
    """OpenSSH's options for one destination."""

    def __init__(self, destination: str, seconds: float) -> None:
        self.destination = destination
        self._arguments = ssh_arguments(destination)
        self._values: dict[str, list[str]] = defaultdict(list)
        answer = run_openssh([*_ssh(), "-GT", *self._arguments], seconds)
        if answer.returncode:
            raise RefusedError(f"ssh_config_invalid: {destination}: {' '.join(answer.stderr.split())}")
        for line in answer.stdout.splitlines():
            key, _, value = line.partition(" ")
            self._values[key].append(value)
        self.hostname, self.port, self.user = self["hostname"], int(self["port"]), self["user"]

    def __getitem__(self, key: str) -> str:
        """Empty if it is unset or `none`."""
        return next((value for value in self._values[key] if value != "none"), "")

    @property
    def by_hand(self) -> str:
        """The command with which a person gets the same connection."""
        return shlex.join([*_ssh(), *(word for word in self._arguments if word != "--")])

    def paths(self, key: str) -> list[str]:
        return [os.path.expanduser(self._fill(value)) for value in self._values[key] if value != "none"]

    def known_hosts_files(self, key: str) -> list[str]:
        # They come on one line, unquoted, so a space parts two only if a path starts after it.
        return [os.path.expanduser(path) for path in re.split(r" (?=[/~])", self[key]) if path]

    def ssh_agent_socket(self, key: str = "identityagent") -> str | None:
        value = next(iter(self._values[key]), "SSH_AUTH_SOCK")
        if value == "yes":
            return self.ssh_agent_socket()
        if value == "SSH_AUTH_SOCK" or value.startswith("$"):
            return os.environ.get(value.strip("${}"))
        return None if value in ("no", "none") else os.path.expanduser(self._fill(value))

    def environment(self) -> dict[str, str]:
        """`SendEnv` and `SetEnv`, which the server takes if its `AcceptEnv` allows."""
        patterns = self._values["sendenv"]
        sent = {name: value for name, value in os.environ.items() if any(fnmatchcase(name, each) for each in patterns)}
        return sent | dict(pair.split("=", 1) for pair in self._values["setenv"])

    def proxy(self) -> list[str] | None:
        """The command whose streams lead to the host. For `ProxyJump` it is the one that `ssh` itself would run."""
        if self["proxyjump"]:
            *earlier, last = self["proxyjump"].split(",")
            options = ["-J", ",".join(earlier)] if earlier else []
            return [*_ssh(), "-oBatchMode=yes", *options, "-W", f"[{self.hostname}]:{self.port}", *ssh_arguments(last)]
        return ["sh", "-c", f"exec {self._fill(self['proxycommand'])}"] if self["proxycommand"] else None

    def _fill(self, text: str) -> str:
        alias = self._arguments[-1].rpartition("@")[2]
        tokens = {"%": "%", "h": self.hostname, "p": str(self.port), "r": self.user, "n": alias}
        tokens |= {"k": self["hostkeyalias"] or alias, "d": os.path.expanduser("~")}
        return re.sub("%(.)", lambda token: getpass.getuser() if token[1] == "u" else tokens.get(token[1], ""), text)


def ssh_arguments(destination: str) -> list[str]:
    text = destination.strip()
    if not text or text.startswith("-") or re.search(r"[\s\0]|(?<!^ssh)://", text):
        raise RefusedError(f"invalid_ssh_destination: {destination!r}. Write [user@]host[:port], or an alias.")
    if not (parts := _DESTINATION.fullmatch(text)):
        return ["--", text]  # A bare IPv6 address or an ssh:// URL, which ssh reads itself.
    return [
        *(["-p", parts["port"]] if parts["port"] else []),
        "--",
        (parts["user"] or "") + (parts["v6"] or parts["host"]),
    ]


def run_openssh(command: list[str], seconds: float) -> "subprocess.CompletedProcess[str]":
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=seconds
        )
    except FileNotFoundError:
        raise RefusedError(f"ssh_not_found: {command[0]} is not on PATH. Install the OpenSSH client.") from None
    except subprocess.TimeoutExpired:
        raise UnreachableError(f"ssh_timeout: `{shlex.join(command)}` took over {seconds:g} s") from None


def _ssh() -> list[str]:
    file = os.environ.get("LORENZ_SSH_CONFIG", "").strip()
    return ["ssh", "-F", os.path.expanduser(file)] if file else ["ssh"]
