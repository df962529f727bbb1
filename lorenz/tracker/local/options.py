"""The options that the provider and the tool pack share."""

import os
import re
from collections.abc import Mapping
from typing import Any

from lorenz.sdk import OptionError
from lorenz.tracker.local.board import DEFAULT_PREFIX

DEFAULTS = {"path": ".lorenz/local", "id_prefix": DEFAULT_PREFIX}


def board_options(
    given: Mapping[str, Any], defaults: Mapping[str, str], environ: Mapping[str, str], section: str
) -> dict[str, Any]:
    """`section` is `tracker` or `tools.local`. The path that comes back is absolute."""
    options, errors = dict(defaults), []
    for key, value in given.items():
        if key not in DEFAULTS or value is None:
            continue
        if not isinstance(value, str):
            name = "idPrefix" if (section, key) == ("tracker", "id_prefix") else key
            errors.append(OptionError(key, f"{section}.{name} must be a string"))
        else:
            options[key] = _expand(value.strip(), environ) if key == "path" else value
    if not options["path"].strip():
        fault = "(board directory) is required for the local tracker" if section == "tracker" else "must not be empty"
        errors.append(OptionError("path", f"{section}.path {fault}"))
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", options["id_prefix"]):
        rule = "use only letters, digits, _ and -, and start with a letter or digit"
        errors.append(OptionError("id_prefix", f'{section}.id_prefix "{options["id_prefix"]}" is invalid: {rule}'))
    if errors:
        raise ExceptionGroup("invalid options", errors)
    return options | {"path": os.path.abspath(options["path"])}


def _expand(path: str, environ: Mapping[str, str]) -> str:
    path = re.sub(r"\$([A-Za-z_]\w*)|\$\{([A-Za-z_]\w*)\}", lambda found: environ.get(found[1] or found[2], ""), path)
    return re.sub(r"^~(?=/|$)", lambda _: environ.get("HOME") or os.path.expanduser("~"), path)
