"""Adding to a job what the ledgers say of its folder, since only the daemon's machine can read them."""

from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from lorenz.ledger.former_use import former_use
from lorenz.model.jobs import HostJobSpec

Spec = TypeVar("Spec", bound=HostJobSpec)


def with_former_use(spec: Spec, ledger: Path) -> Spec:
    """It reads files, so it is not for an inbox's thread. Raises nothing."""
    return replace(spec, former_use=former_use(ledger, spec.issue.identifier, spec.worker.host))
