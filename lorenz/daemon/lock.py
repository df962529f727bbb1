"""One daemon for a workflow, and one for a ledger."""

import os
import socket
import uuid
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec

from actors.locks import try_lock
from lorenz.daemon.errors import StartupError
from lorenz.daemon.handover import Descriptors
from lorenz.ledger.control_token import ControlToken, ensure_token
from lorenz.model.daemon import LOCK_HEARTBEAT_MS, LOCK_STALE_MS, Endpoint, LockRecord
from lorenz.model.lock import guard_of, read_lock
from lorenz.model.private_folders import make_private_folder
from lorenz.model.settings import Workflow
from lorenz.model.state_paths import StatePaths
from lorenz.model.time import iso, now_ms


class DaemonLock:
    """What makes this the project's only daemon, and tells the commands where to find it."""

    def __init__(self, paths: StatePaths, ledger: Path, descriptors: Descriptors) -> None:
        self._paths = paths
        self._descriptors = descriptors
        self._files: list[Path] = []
        self._record: LockRecord | None = None
        self._beat_at = 0
        self._previous = read_lock(paths)
        if self._previous and not self._previous.guarded:
            raise self._taken()
        for path in paths.lock_files:
            with suppress(OSError):  # The workflow's folder may be read-only, or gone.
                if not self._take(guard_of(path)):
                    raise self._taken()
                self._files.append(path)
        if paths.lock_files[-1] not in self._files:
            raise StartupError(f"daemon_lock_unavailable: cannot write in {paths.state}. Check its owner and disk.")
        make_private_folder(ledger.parent)
        if not self._take(ledger.with_name(f"{ledger.name}.lock")):
            raise StartupError(
                f"ledger_in_use: another workflow's daemon uses {ledger}. Give each its own claim_store.path."
            )
        # The daemon that this one replaces may have had its token only in its lock file.
        handed_over = self._previous.control_token if self._previous and descriptors.restarted else None
        self.token = ControlToken(paths.state, ensure_token(paths.state, first=handed_over))

    def publish(self, endpoint: Endpoint, workflow: Workflow) -> LockRecord:
        self._record = LockRecord(
            owner_id=str(uuid.uuid4()),
            pid=os.getpid(),
            hostname=socket.gethostname(),
            started_at=iso(now_ms()),
            workflow_path=str(self._paths.workflow),
            named_path=workflow.path,
            workspace_root=workflow.workspace.root,
            lock_path=str(self._files[-1]),  # The one that outlasts a move, and `git clean`.
            endpoint=endpoint,
            control_token=self.token.current(),
            heartbeat_at=iso(now_ms()),
            guarded=True,
        )
        self.beat()
        return self._record

    def beat(self) -> None:
        if self._record is None:
            return
        token, is_fresh = self.token.current(), 0 <= now_ms() - self._beat_at < LOCK_HEARTBEAT_MS
        if is_fresh and token == self._record.control_token:
            return
        self._beat_at = now_ms()
        self._record = msgspec.structs.replace(self._record, control_token=token, heartbeat_at=iso(self._beat_at))
        content = msgspec.json.encode(self._record)
        for path in self._files:
            if not guard_of(path).exists() and path != self._files[-1]:
                continue  # The project has moved, and another may be in its place.
            with suppress(OSError):  # A missed beat only makes the file look stale.
                draft = path.with_suffix(".tmp")
                draft.touch(0o600)
                draft.write_bytes(msgspec.json.format(content))
                draft.replace(path)

    def release(self) -> None:
        for path in self._files:
            with suppress(OSError):  # A file that nobody has locked counts as stale.
                path.unlink()

    def _take(self, guard: Path) -> bool:
        # The patience outlasts a command that is only testing the lock.
        descriptor = self._descriptors.inherit_file(guard) or try_lock(guard, patience_seconds=0.5)
        if descriptor is not None:
            self._descriptors.hold(str(guard), descriptor)
        return descriptor is not None

    def _taken(self) -> StartupError:
        owner = read_lock(self._paths)
        if owner is None:
            return StartupError("daemon_already_running: another daemon for this workflow is starting or stopping.")
        where = f"pid={owner.pid} endpoint={owner.endpoint.address}"
        if now_ms() - datetime.fromisoformat(owner.heartbeat_at).timestamp() * 1000 <= LOCK_STALE_MS:
            return StartupError(f"daemon_already_running {where}\nUse `lorenz stop` or `lorenz restart`.")
        fix = "Resume or end that process." if owner.guarded else "If that process is gone, delete the lock file."
        return StartupError(
            f"daemon_lock_stale {where} lock={owner.lock_path} host={owner.hostname}\n"
            f"Its last heartbeat was at {owner.heartbeat_at}. {fix}"
        )
