"""The options that the provider and the tool pack share."""

import os
import re
from collections.abc import Mapping

from lorenz.model.json_values import Json
from lorenz.tracker.local import formats
from lorenz.tracker.local.board import DEFAULT_PREFIX
from lorenz.tracker.options import REFERENCE, Options

DEFAULTS = {"path": ".lorenz/local", "id_prefix": DEFAULT_PREFIX}


def board_options(given: Json, defaults: Mapping[str, str], environ: Mapping[str, str], place: str) -> Json:
    """`place` is `tracker`, or else `tools.local`, which also has a scope.

    The path that comes back is absolute, and there is a `format` only for another tool's board.
    """
    options, path, prefix = Options(given, environ, place), defaults["path"], defaults["id_prefix"]
    if given.get("path") is not None:
        path = REFERENCE.sub(lambda found: environ.get(found[1] or found[2], ""), options.text("path") or "")
        path = re.sub(r"^~(?=/|$)", lambda _: environ.get("HOME") or os.path.expanduser("~"), path)
    if given.get("id_prefix") is not None:
        prefix = options.text("id_prefix") or ""
    if not path.strip():
        fault = "(board directory) is required for the local tracker" if place == "tracker" else "must not be empty"
        options.fail("path", f"{place}.path {fault}")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", prefix):
        rule = "use only letters, digits, _ and -, and start with a letter or digit"
        options.fail("id_prefix", f'{place}.id_prefix "{prefix}" is invalid: {rule}')
    scope = {} if place == "tracker" else {"scope": options.scope()}
    inherited = defaults.get("format") if given.get("path") is None else None
    name = (options.text("format") or inherited or "").lower()
    if name and name not in formats.NAMES:
        options.fail("format", f"{place}.format must be one of: {', '.join(formats.NAMES)}")
    options.finish({})
    found = formats.detect(os.path.abspath(path), prefix, name or None)
    other_tool = {} if found.name == formats.OWN else {"format": found.name}
    return {"path": found.path, "id_prefix": prefix} | other_tool | scope
