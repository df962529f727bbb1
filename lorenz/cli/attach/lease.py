"""Keeping Lorenz's agents away from an issue."""

import fcntl
import hashlib
import os
import threading
import time
from pathlib import Path

import click
import msgspec

from lorenz.cli.client import ApiError, issue_route
from lorenz.cli.target import Target
from lorenz.model.json_values import Json
from lorenz.web.views.attaching import Attachment

RENEW_SECONDS, LOOK_SECONDS = 5, 0.25
TRUSTED_SECONDS = 25  # The daemon holds an issue for 30, and ending a program takes a few.
FINAL_REFUSALS = ("refused", "issue_not_found")


class Lease:
    """Keeps an issue's agents stopped. It lapses unless it is renewed, so a killed command leaves no issue held."""

    def __init__(self, target: Target, attachment: Attachment) -> None:
        self._target, self._attachment = target, attachment
        self._renewed_at = 0.0  # By the wall clock, which goes on while a laptop sleeps.
        self._fault: ApiError | None = None
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)

    @property
    def is_taken(self) -> bool:
        return self._renewed_at > 0

    @property
    def loss(self) -> str | None:
        """Why the lease may have lapsed, so that an agent could start. None while it is good."""
        if self._fault and self._fault.code in FINAL_REFUSALS:
            return self._fault.message
        if time.time() > self._renewed_at + TRUSTED_SECONDS:
            return self._fault.message if self._fault else f"It was not renewed for {TRUSTED_SECONDS} s."
        return None

    def take(self) -> Attachment:
        """Returns once the issue's runs have ended. Raises ApiError."""
        if not (attachment := self._renew()).free:
            click.echo(f"Stopping the agents of {attachment.identifier}…", err=True)
        while not attachment.free:
            time.sleep(LOOK_SECONDS)
            attachment = self._renew()
        self._renewer.start()
        return attachment

    def release(self, message: str) -> Json:
        """A message is for the agent, and sends submitted work back to it. Raises ApiError."""
        self._released.set()
        if self._renewer.is_alive():
            self._renewer.join()  # A late renewal would hold it again.
        return self._post("detach", {"text": message, "slot": self._attachment.slot})

    def _keep_renewing(self) -> None:
        while not self._released.wait(LOOK_SECONDS if self._fault else RENEW_SECONDS) and not self.loss:
            try:
                self._renew()
            except ApiError as error:
                self._fault = error

    def _renew(self) -> Attachment:
        asked_at = time.time()
        attachment = msgspec.convert(self._post("attach", {"slot": self._attachment.slot}), Attachment)
        self._renewed_at, self._fault = asked_at, None
        return attachment

    def _post(self, action: str, body: Json) -> Json:
        return self._target.connect().post(issue_route(self._attachment.owner.issue_id, action), body)


def exclude_others(state_folder: Path, attachment: Attachment) -> None:
    """Lock the issue until this process ends. Two commands would share one lease, and either could end it."""
    file = os.open(state_folder / "attached", os.O_RDWR | os.O_CREAT, 0o600)
    own_byte = int.from_bytes(hashlib.sha256(attachment.owner.issue_id.encode()).digest()[:6])
    try:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, own_byte)
    except (BlockingIOError, PermissionError):
        raise ApiError(
            "refused", f"Another `lorenz attach` has {attachment.identifier}. Leave that one first."
        ) from None
