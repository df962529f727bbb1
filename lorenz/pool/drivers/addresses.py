"""`listen` and `advertise`: the options of the drivers whose workers dial the daemon."""

from collections.abc import Mapping
from typing import Any

from lorenz.model.worker_agents import tcp_address
from lorenz.sdk import OptionError


def addresses(options: Mapping[str, Any]) -> dict[str, Any]:
    if options.get("listen") is None:
        raise OptionError("listen", "worker_listen_required: workers dial the daemon. Add `listen: 0.0.0.0:4050`")
    found: dict[str, Any] = {}
    for key in ("listen", "advertise"):
        try:
            if options.get(key) is not None:
                found[key] = tcp_address(options[key])
        except ValueError as error:
            raise OptionError(key, f"{key}: {error}") from None
    return found
