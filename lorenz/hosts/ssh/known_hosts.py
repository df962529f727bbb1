"""Whether a host is who it should be. `ssh-keygen -F` reads known_hosts, with its hashes, wildcards and markers."""

import os
import shlex
import time
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from paramiko import PKey

from lorenz.hosts.ssh.config import Config, RefusedError, run_openssh

CERTIFICATE = "-cert-v01@openssh.com"
KEY, AUTHORITY, REVOKED = "", "@cert-authority", "@revoked"


class Entry(NamedTuple):
    """One line of known_hosts."""

    marker: str
    key: str  # Its type, a space, and base64.
    file: str  # Empty: the driver vouches for it.


class KnownHosts:
    """What is known of one host's keys, against which the key that it shows is checked."""

    def __init__(self, config: Config, pinned: str | None, seconds: float) -> None:
        self._config = config
        self._principal = config["hostkeyalias"] or config.hostname
        plain = config["hostkeyalias"] or config.port == 22
        self._name = self._principal if plain else f"[{config.hostname}]:{config.port}"
        self._own_files = config.known_hosts_files("userknownhostsfile")
        if pinned:
            self._entries = self._portless = [Entry(KEY, " ".join(pinned.split()[:2]), "")]
        else:
            files = [*self._own_files, *config.known_hosts_files("globalknownhostsfile")]
            self._entries = list(_look_up(self._name, files, seconds))
            # As for ssh, what is known of the host without its port may vouch for a key, but never against one.
            self._portless = [] if plain or self._entries else list(_look_up(self._principal, files, seconds))

    def in_order(self, algorithms: Sequence[str]) -> list[str]:
        """A host has several keys and shows one, so those that we could recognise are asked for first."""
        entries = self._entries or self._portless
        known = {entry.key.split()[0] for entry in entries if entry.marker == KEY}
        plain = sorted(algorithms, key=lambda name: ("ssh-rsa" if name.startswith("rsa-") else name) not in known)
        certified = any(entry.marker == AUTHORITY for entry in entries)
        return [*(name + CERTIFICATE for name in plain if certified), *plain]

    def check(self, key: PKey) -> None:
        config, entries = self._config, self._entries or self._portless
        shown, signer = f"{key.get_name()} {key.get_base64()}", self._signer(key)
        about = f"{config.destination} showed the {key.get_name()} key {key.fingerprint}"
        if revoked := [entry.file for entry in entries if entry.marker == REVOKED and entry.key in (shown, signer)]:
            raise RefusedError(f"ssh_host_key_revoked: {about}, which {revoked[0]} revokes. Give the host a new key.")
        if any((entry.marker, entry.key) in ((KEY, shown), (AUTHORITY, signer)) for entry in entries):
            return
        accept = f"run `{config.by_hand}` once, and accept the key if that is the host's fingerprint"
        if others := [entry.file for entry in self._entries if entry.marker == KEY]:
            if not others[0]:
                raise RefusedError(f"ssh_host_key_changed: {about}, not the one its driver gave. Replace the worker.")
            forget = shlex.join(["ssh-keygen", "-f", others[0], "-R", self._name])
            raise RefusedError(
                f"ssh_host_key_changed: {about}, but {others[0]} has another. Someone may be in between. "
                f"If the host was set up anew, run `{forget}`, then {accept}."
            )
        if config["stricthostkeychecking"] not in ("accept-new", "false"):
            raise RefusedError(f"ssh_host_key_unknown: {about}, which is not in known_hosts. To add it, {accept}.")
        try:
            self._remember(shown)
        except OSError as error:  # Every later key would count as new too, so a changed one would be accepted.
            if config["stricthostkeychecking"] == "accept-new":  # With `no`, the user has not asked for that guard.
                raise RefusedError(
                    f"ssh_host_key_unknown: {about}, which could not be saved in {self._own_files[0]}: "
                    f"{error.strerror}. Make that file writable, or add the host's key to it."
                ) from None

    def _remember(self, key: str) -> None:
        """Add it to the user's known_hosts. With `UserKnownHostsFile none` there is no such file."""
        for path in self._own_files[:1]:
            os.makedirs(os.path.dirname(path) or ".", 0o700, exist_ok=True)
            with open(path, "a") as file:
                file.write(f"\n{self._name} {key}\n")  # Its last line may have no end.

    def _signer(self, key: PKey) -> str | None:
        """The authority behind the key's certificate, if it has one that is good for this host now."""
        if not key.public_blob:
            return None
        with suppress(ValueError, InvalidSignature, UnsupportedAlgorithm):  # A bad certificate vouches for nothing.
            text = f"{key.public_blob.key_type} ".encode() + b64encode(key.public_blob.key_blob)
            certificate = serialization.load_ssh_public_identity(text)
            if isinstance(certificate, serialization.SSHCertificate) and self._applies_now(certificate):
                certificate.verify_cert_signature()
                form = (serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
                return certificate.signature_key().public_bytes(*form).decode()
        return None

    def _applies_now(self, certificate: serialization.SSHCertificate) -> bool:
        is_for_hosts = certificate.type == serialization.SSHCertificateType.HOST and not certificate.critical_options
        is_in_date = certificate.valid_after <= time.time() < certificate.valid_before
        patterns = (name.decode() for name in certificate.valid_principals or [b"*"])
        return is_for_hosts and is_in_date and any(fnmatchcase(self._principal, pattern) for pattern in patterns)


def _look_up(name: str, files: Sequence[str], seconds: float) -> Iterator[Entry]:
    for file in filter(os.path.isfile, files):
        for line in run_openssh(["ssh-keygen", "-F", name, "-f", file], seconds).stdout.splitlines():
            words = line.split()
            if len(words) >= 3 and not line.startswith("#"):
                marker = words.pop(0) if words[0].startswith("@") else KEY
                yield Entry(marker, " ".join(words[1:3]), file)
