"""The record of a checkout, which is in the workspace's metadata and out of the agent's way."""

import msgspec

from lorenz.git.errors import NeedsPerson
from lorenz.git.messages import Position
from lorenz.git.setup_files import SetUpFiles
from lorenz.hosts.changes import CHECKOUT_RECORD
from lorenz.hosts.host import Host
from lorenz.hosts.workspace import metadata_path

MAX_SHARED = 20


class CheckoutRecord(msgspec.Struct, kw_only=True):
    """What Lorenz must remember about a checkout from one operation to the next."""

    branch: str
    slot: int
    token: str = ""  # Empty in the record of a workspace that was made before there was a home repository.
    source: str = ""  # Only in such a record: what its `origin` was set to.
    revision: int = 0
    shared: list[str] = []  # Commits that the home repository has too. The first is the last head that it saw.
    settings: dict[str, str] = {}  # As last written to the workspace's config.
    excludes: bytes = b""  # The source's.
    received: dict[bytes, str] = {}  # The checksums of hooks and copied files, by path.
    set_up: SetUpFiles = msgspec.field(default_factory=SetUpFiles)
    is_rebuilding: bool = False
    remarks: list[str] = []  # For the next run's agent.

    @property
    def is_from_former_release(self) -> bool:
        """It was made before there was a home repository, and has not been migrated yet."""
        return not self.token

    @property
    def position(self) -> Position:
        return Position(self.token, self.revision)

    def share(self, head: str, *others: str) -> None:
        """Remember that the home repository has these commits."""
        self.shared = list(dict.fromkeys([head, *others, *self.shared]))[:MAX_SHARED]

    def all_excludes(self) -> bytes:
        return b"%s\n%s" % (self.excludes, self.set_up.patterns())


def record_path(root: str, workspace: str) -> str:
    return metadata_path(root, workspace, CHECKOUT_RECORD)


def read_record(host: Host, root: str, workspace: str) -> CheckoutRecord | None:
    path = record_path(root, workspace)
    try:
        return msgspec.json.decode(host.read(path), type=CheckoutRecord)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except msgspec.DecodeError as error:
        raise NeedsPerson(
            f"{path} is damaged ({error}). Copy what you need from {workspace}, delete that folder, and retry."
        ) from None


def write_record(host: Host, root: str, workspace: str, record: CheckoutRecord) -> None:
    host.write(record_path(root, workspace), msgspec.json.encode(record), 0o600)
