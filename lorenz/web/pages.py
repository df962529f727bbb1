"""The dashboard's files."""

import mimetypes
import os
from pathlib import Path

from lorenz.web.handler import Handler, Refusal

BUILT_IN = Path(__file__).with_name("static")
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)


class Page(Handler):
    def get(self, asset: str | None = None) -> None:
        custom = self.settings.get("static_dir")
        folder = Path(custom or BUILT_IN)
        file = folder / "index.html"
        if not os.path.isfile(file):
            raise Refusal(503, "dashboard_not_built", f"There is no {file}. Build it, or unset server.static_dir.")
        if asset is not None:
            assets = (folder / "assets").resolve()
            file = assets / asset
            if not os.path.isfile(file) or not file.resolve().is_relative_to(assets):
                raise Refusal(404, "not_found", "Asset not found")
        if not custom:  # A user's own dashboard may load other things than ours does.
            self.set_header("Content-Security-Policy", POLICY)
            self.set_header("Referrer-Policy", "no-referrer")
        self.set_header("Content-Type", mimetypes.guess_type(file)[0] or "application/octet-stream")
        try:
            self.finish(file.read_bytes())
        except OSError as error:
            raise Refusal(503, "dashboard_not_built", f"{file} can't be read: {error.strerror}") from None
