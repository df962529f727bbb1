"""A person's terminal, with a `lorenz` command running in it."""

import fcntl
import os
import pty
import re
import subprocess
import termios
import threading
from contextlib import suppress

from tests.support.rig import until

ESCAPE = re.compile(rb"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\)|.)")


class Window:
    def __init__(self, rig, *arguments):
        self.output = bytearray()
        self.keyboard, device = pty.openpty()
        termios.tcsetwinsize(device, (40, 150))
        self.modes = termios.tcgetattr(self.keyboard)
        self.process = subprocess.Popen(
            [rig.lorenz, *arguments], cwd=rig.root, env=rig.env | {"TERM": "xterm"}, start_new_session=True,
            stdin=device, stdout=device, stderr=device,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )  # fmt: skip
        os.close(device)
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with suppress(OSError):
            while chunk := os.read(self.keyboard, 65536):
                self.output += chunk

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def text(self):
        return ESCAPE.sub(b"", bytes(self.output)).decode(errors="replace")

    def shows(self, text):
        """Whatever the spaces, since programs move the cursor in their place."""
        return "".join(text.split()) in "".join(self.text().split())

    def see(self, text):
        try:
            until(f"the terminal shows {text!r}", lambda: self.shows(text), 60, 0.05)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.text()[-4000:]}") from None
