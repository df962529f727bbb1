"""Checks that several drivers make of their options."""

from collections.abc import Mapping
from typing import Any

from lorenz.model.worker_agents import tcp_address
from lorenz.sdk import OptionError


def text(options: Mapping[str, Any], key: str) -> str | None:
    if (value := options.get(key)) is not None and not (isinstance(value, str) and value.isprintable()):
        raise OptionError(key, f"{key} must be one line of text. Put the value in quotes")
    return (value or "").strip() or None


def addresses(options: Mapping[str, Any]) -> dict[str, Any]:
    """`listen` and `advertise`, for workers that dial the daemon."""
    if options.get("listen") is None:
        raise OptionError("listen", "worker_listen_required: workers dial the daemon. Add `listen: 0.0.0.0:4050`")
    found: dict[str, Any] = {}
    for key in ("listen", "advertise"):
        try:
            found |= {key: tcp_address(str(options[key]))} if key in options else {}
        except ValueError as error:
            raise OptionError(key, f"{key}: {error}") from None
    return found
