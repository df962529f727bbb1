"""The options that the provider and the tool pack share."""

import os
import re
from collections.abc import Mapping

from lorenz.model.json_values import Json
from lorenz.tracker.local import formats
from lorenz.tracker.local.board import DEFAULT_PREFIX
from lorenz.tracker.pack_scope import read_scope
from lorenz.workflow.option_faults import OptionFaults
from lorenz.workflow.values import ANY_VARIABLE

DEFAULTS = {"path": ".lorenz/local", "id_prefix": DEFAULT_PREFIX}


def board_options(given: Json, defaults: Mapping[str, str], environ: Mapping[str, str], section: str) -> Json:
    """`section` is `tracker`, or else `tools.local`, which also has a scope.

    The path that comes back is absolute, and there is a `format` only for another tool's board.
    """
    faults, path, prefix = OptionFaults(section), defaults["path"], defaults["id_prefix"]
    if given.get("path") is not None:
        path = ANY_VARIABLE.sub(lambda found: environ.get(found[1] or found[2], ""), given["path"])
        path = re.sub(r"^~(?=/|$)", lambda _: environ.get("HOME") or os.path.expanduser("~"), path)
    if given.get("id_prefix") is not None:
        prefix = given["id_prefix"]
    if not path.strip():
        fault = "(board directory) is required for the local tracker" if section == "tracker" else "must not be empty"
        faults.add("path", f"{section}.path {fault}")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", prefix):
        rule = "use only letters, digits, _ and -, and start with a letter or digit"
        faults.add("id_prefix", f'{section}.id_prefix "{prefix}" is invalid: {rule}')
    scope = {} if section == "tracker" else {"scope": read_scope(given, faults)}
    inherited = defaults.get("format") if given.get("path") is None else None
    name = (given.get("format") or inherited or "").lower()
    if name and name not in formats.NAMES:
        faults.add("format", f"{section}.format must be one of: {', '.join(formats.NAMES)}")
    faults.raise_any()
    found = formats.detect(os.path.abspath(path), prefix, name or None)
    other_tool = {} if found.name == formats.OWN else {"format": found.name}
    return {"path": found.path, "id_prefix": prefix} | other_tool | scope
