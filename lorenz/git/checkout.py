"""`workspace.repo`: each workspace is a git checkout, and its work comes home to the daemon's machine.

Every method raises WorkspaceError, and can be repeated after a kill at any point.
"""

import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from posixpath import basename, dirname, join, normpath
from typing import Literal, NamedTuple

from lorenz.git import handing_off
from lorenz.git.checkout_record import CheckoutRecord, read_record, write_record
from lorenz.git.command import version_refusal
from lorenz.git.errors import MAX_COMPLAINT_CHARACTERS, NeedsPerson
from lorenz.git.home import DirectLink
from lorenz.git.link import HomeLink
from lorenz.git.messages import Deliver, Locate, Release, Send, Upload, Work
from lorenz.git.operation import GIT_FOLDER, Depth, Operation
from lorenz.git.setup_files import BeforeHook
from lorenz.git.shell import Shell, open_shell
from lorenz.git.snapshots import Snapshot
from lorenz.git.transfer import open_transfer
from lorenz.hosts.changes import is_checkout
from lorenz.hosts.hard_links import replace_hard_links
from lorenz.hosts.host import Host
from lorenz.hosts.workspace import WorkspaceError, descend, explained, folders_in, is_prepared, metadata_path
from lorenz.model.keywords import closing_nothing
from lorenz.model.workspaces import CheckoutSpec, KeptWork

Confine = Callable[[str], Host]  # The host on which git runs, given a folder that it must be able to write.


class Collected(NamedTuple):
    """Where a run's work is kept, and its patch."""

    work: KeptWork
    patch: str  # Not masked. See `read_patch`.


class Checkout:
    """One workspace's git repository, on any host, and all that a job does with it."""

    def __init__(
        self,
        host: Host,
        root: str,
        path: str,
        spec: CheckoutSpec,
        home: HomeLink,
        redact: Callable[[str], str],
        confine: Confine | None = None,
    ) -> None:
        """`root` and `path` are expanded."""
        self.differs_from_base = False  # Since `create`: it has an earlier run's work, or a blocker's.
        self.continues_work = False  # Since `create`: it has an earlier run's own change, which has not landed.
        self.patches: tuple[str, ...] = ()  # From `create`, if it was asked for them.
        self.has_other_files = True  # As of `commit_all`: some that the commit lacks, or has in another version.
        self._confine = confine or (lambda _folder: host)
        self._host, self._root, self._path, self._spec = host, root, path, spec
        self._home, self._redact = home, redact
        self._is_on_daemon_machine = isinstance(home, DirectLink) and not host.name
        self._lock = threading.Lock()
        self._sent: str | None = None

    def exists(self) -> bool:
        with explained(f"read the metadata on {self._path}"):
            return is_checkout(self._host, self._root, self._path)

    def create(self, cancel: threading.Event | None = None, wants_patches: bool = False) -> list[str]:
        """Fill the empty folder. Returns remarks for the agent."""
        record = CheckoutRecord(branch="", slot=self._spec.slot, token=secrets.token_hex(8))
        with self._operation(f"check out workspace.repo in {self._path}", cancel, record) as operation:
            _check_git(operation.shell)
            description = operation.describe(wants_copies=True)
            operation.initialize(description)
            target = operation.advance(description, None, wants_patches=wants_patches)
            self.differs_from_base, self.patches = target.work.tip != description.base, target.patches
            self.continues_work = target.work.tip != target.foundation
            operation.move_to(target, None)
            record.revision = target.revision
            operation.copy_files(description)
            operation.save_record()
        return self._remarks(*description.remarks, *target.remarks)

    def update(self, cancel: threading.Event | None = None) -> list[str]:
        """Bring it up to date before a later run. Returns remarks for the agent."""
        with self._operation(f"bring {self._path} up to date", cancel, is_idle=True) as operation:
            record, description = operation.record, operation.describe(wants_copies=True)
            operation.configure(description)
            snapshot, upload = operation.with_repair(partial(operation.gather, "work"))
            target = operation.advance(description, upload)
            if target.work != upload.work or target.replaces:
                operation.move_to(target, snapshot)
            elif operation.copy.has_broken_index:
                operation.copy.git("read-tree", operation.copy.head or "--empty")
                operation.copy.install_index()
            record.revision = target.revision
            operation.copy_files(description)
            remarks = [*record.remarks, *description.remarks, *target.remarks]
            if not target.replaces:
                remarks += _remarks_on_git_state(operation, snapshot)
            record.remarks = []
            operation.save_record()
        return self._remarks(*remarks)

    @contextmanager
    def setting_up(self) -> Iterator[None]:
        """Wrap a hook in this. The files that it makes or changes are then never committed."""
        if not self._begin_in_new_workspace():
            with self._operation(f"look at {self._path} before a hook") as operation:
                operation.with_repair(operation.begin_setting_up)
        try:
            yield
        finally:
            if not self._host.outage:  # Otherwise the next operation finishes it.
                with self._operation(f"see what a hook did in {self._path}"):
                    pass  # Opening a workspace finishes what was begun.

    def commit_all(self, message: str) -> str:
        """Commit what the agent left, and return HEAD. The text of a refusal is for the agent."""
        message = closing_nothing(message) if self._spec.follows_forge else message
        with self._operation(f"commit the work in {self._path}") as operation:
            snapshot = operation.with_repair(operation.snapshot)
            self.has_other_files = _has_other_files(operation, snapshot)
            if not (refusal := self._obstacle(operation, snapshot)):
                if handing_off.needs_commit(operation.copy, snapshot):
                    return handing_off.commit(operation.copy, snapshot, message)
                return str(operation.copy.head)
        raise WorkspaceError(_readable(refusal))

    def differs_from(self, commit: str) -> bool:
        """Whether `commit_all` would now give something else."""
        with self._operation(f"look at {self._path}") as operation:
            snapshot = operation.with_repair(operation.snapshot)
            is_same = operation.copy.head == commit and not handing_off.needs_commit(operation.copy, snapshot)
            return not is_same or self._obstacle(operation, snapshot) is not None

    def send(self, commit: str) -> None:
        """Bring the commit home. It changes nothing here or on the branch, so it can go on beside the check."""
        with self._operation(f"hand off the work in {self._path}") as operation:
            upload = operation.transfer.pack(operation.copy, operation.record, Work(commit))
            operation.transfer.ask(Send(slot=operation.record.slot, upload=upload), type(None))
            operation.record.share(commit)
            operation.save_record()
            self._sent = commit

    def submit(self, commit: str) -> KeptWork:
        """Put exactly that commit on the kept branch."""
        if self._sent != commit:
            self.send(commit)
        with self._lock, _explained(f"hand off the work in {self._path}", self._host, self._redact):
            record, upload = self._record(), Upload(work=Work(commit))
            request = Deliver(
                slot=record.slot, occasion="hand-off", position=record.position, upload=upload, submitted=commit
            )
            with open_transfer(self._home) as transfer:
                return transfer.ask(request, KeptWork)

    def collect(self, submitted: str | None = None) -> Collected:
        """Bring all the work home, at a run's end. `submitted` is the run's hand-off, if it made one."""
        # Another machine may be gone before the workspace is ever removed.
        depth: Depth = "leftovers" if self._is_on_daemon_machine else "everything"
        with self._operation(f"keep the work in {self._path}", is_idle=True) as operation:
            _, upload = operation.with_repair(
                partial(operation.gather, depth, [submitted] if submitted else [], self._slots())
            )
            kept = _deliver(operation, "run's end", upload, submitted)
            return Collected(kept, operation.transfer.download.read_bytes().decode(errors="replace"))

    def save(self) -> None:
        """Save all that is worth keeping, before the workspace is removed."""
        with self._operation(f"save the work in {self._path}", is_idle=True) as operation:
            _, upload = operation.with_repair(partial(operation.gather, "everything", apart=self._slots()))
            _deliver(operation, "removal", upload)

    def _begin_in_new_workspace(self) -> bool:
        """Begin a set-up without running git, if no agent has worked here yet. Returns whether it did."""
        with _explained(f"prepare {self._path}", self._host, self._redact):
            if is_prepared(self._host, self._root, self._path):
                return False
            record = self._record()
            record.set_up.before = BeforeHook({}, [])
            write_record(self._host, self._root, self._path, record)
        return True

    def _record(self) -> CheckoutRecord:
        if not (record := read_record(self._host, self._root, self._path)):
            raise WorkspaceError("it is no checkout of workspace.repo")
        return record

    def _slots(self) -> list[str]:
        """The slots' folders inside this one. An issue's folder may have been one agent's before an ensemble's."""
        if dirname(normpath(self._path)) != normpath(self._root):
            return []
        return [basename(path) for path in _slot_checkouts(self._host, self._root, self._path)]

    def _obstacle(self, operation: Operation, snapshot: Snapshot) -> str | None:
        copied = [path for path in operation.record.received if operation.record.set_up.has_made(path)]
        return handing_off.obstacle(operation.copy, snapshot, copied, self._slots())

    def _remarks(self, *remarks: str) -> list[str]:
        return [_readable(self._redact(remark)) for remark in remarks]

    @contextmanager
    def _operation(
        self,
        action: str,
        cancel: threading.Event | None = None,
        new: CheckoutRecord | None = None,
        is_idle: bool = False,
    ) -> Iterator[Operation]:
        """`is_idle`: no agent is alive there, so a lock file is one that a killed git left."""
        host, in_metadata = self._host, partial(metadata_path, self._root, self._path)
        with self._lock, _explained(action, host, self._redact):
            record = new or self._record()
            if record.is_from_former_release and not host.name:
                _unshare_objects(host, self._path)
            save_record = partial(write_record, host, self._root, self._path, record)
            scratch = join(in_metadata(GIT_FOLDER), "scratch")
            outside = partial(open_shell, host, "/", in_metadata("git-outside"), cancel)
            if is_idle:
                host.remove(scratch)
            with (
                open_shell(self._confine(in_metadata(GIT_FOLDER)), self._path, scratch, cancel, outside) as shell,
                open_transfer(self._home, cancel) as transfer,
            ):
                operation = Operation(shell, transfer, record, save_record, in_metadata, self._is_on_daemon_machine)
                if is_idle:
                    _check_git(shell)
                    _clear_locks(operation)
                if not new:
                    operation.open()
                yield operation


def save_all(
    host: Host,
    root: str,
    folder: str,
    spec: CheckoutSpec,
    home: HomeLink,
    redact: Callable[[str], str],
    confine: Confine | None = None,
) -> list[KeptWork]:
    """Before an issue's folder is removed: what is worth keeping, of every slot, goes under `refs/lorenz/saved/`."""
    with _explained(f"save the work in {folder}", host, redact):
        paths = [folder, *_slot_checkouts(host, root, folder)] if host.kind(folder) == "folder" else []
        prepared = (path for path in paths if is_prepared(host, root, path))
        checkouts = [Checkout(host, root, path, spec, home, redact, confine) for path in prepared]
    for checkout in checkouts:
        if checkout.exists():
            checkout.save()
    return save_from_home(host, spec, home, redact)


def save_from_home(host: Host, spec: CheckoutSpec, home: HomeLink, redact: Callable[[str], str]) -> list[KeptWork]:
    """Save what only the home repository has of the issue's work, as when its worker was destroyed."""
    with _explained(f"save the work on {spec.identifier}", host, redact), open_transfer(home) as transfer:
        return transfer.ask(Release(slot=spec.slot), list[KeptWork])


def find_kept_work(host: Host, spec: CheckoutSpec, home: HomeLink, redact: Callable[[str], str]) -> KeptWork:
    """Say where the work is, for a slot whose workspace is gone."""
    with _explained(f"find the work on {spec.identifier}", host, redact), open_transfer(home) as transfer:
        return transfer.ask(Locate(slot=spec.slot), KeptWork)


def _deliver(
    operation: Operation, occasion: Literal["run's end", "removal"], upload: Upload, submitted: str | None = None
) -> KeptWork:
    record = operation.record
    request = Deliver(
        slot=record.slot,
        occasion=occasion,
        position=record.position,
        upload=upload,
        submitted=submitted,
        is_on_branch=operation.copy.branch is not None,
    )
    kept = operation.transfer.ask(request, KeptWork)
    record.share(upload.work.head, upload.work.tip)
    operation.save_record()
    return kept


def _has_other_files(operation: Operation, snapshot: Snapshot) -> bool:
    """Whether the workspace has files that a fresh checkout of its commit would lack, or have in another version."""
    status, set_up = snapshot.status, operation.record.set_up
    ignored = [path for path in status.ignored if not path.startswith(b".lorenz/")]  # That holds the skills.
    has_set_up_files = bool(set_up.made or set_up.altered)
    has_hidden_changes = bool(status.submodules) or any(status.flagged.values())
    return bool(ignored) or has_set_up_files or has_hidden_changes


def _check_git(shell: Shell) -> None:
    if not (banner := shell.text("git version 2>/dev/null; true")):
        raise WorkspaceError("git is not on PATH there. Install it.")
    if too_old := version_refusal(banner):
        raise WorkspaceError(too_old)


def _unshare_objects(host: Host, workspace: str) -> None:
    """Such a checkout has hard links to a cache's objects, through which an agent could write outside its sandbox."""
    folders = descend(workspace, (".git", "objects"))
    if all(host.kind(folder) == "folder" for folder in folders):  # A symlink there is repaired, and never followed.
        replace_hard_links(folders[-1])


def _clear_locks(operation: Operation) -> None:
    if operation.shell.run("[ ! -d .git ] || [ -L .git ] || clear_locks"):
        operation.record.remarks.append(
            "A git command was cut off here. Its lock files are removed. Check `git status`."
        )


def _remarks_on_git_state(operation: Operation, snapshot: Snapshot) -> list[str]:
    copy = operation.copy
    if copy.in_progress:
        return [f"A {copy.in_progress} is in progress in this workspace. Finish or abort it first; see `git status`."]
    if any(change.is_unmerged for change in snapshot.status.changes.values()):
        return ["This workspace has unresolved conflicts. See `git status`."]
    if not copy.branch:
        return [f"HEAD is detached in this workspace. The issue's branch is {operation.record.branch}."]
    return []


def _slot_checkouts(host: Host, root: str, folder: str) -> list[str]:
    paths = (join(folder, name) for name in folders_in(host, folder) if name.isdecimal())
    return [path for path in paths if is_checkout(host, root, path)]


@contextmanager
def _explained(action: str, host: Host, redact: Callable[[str], str]) -> Iterator[None]:
    with explained(action):
        try:
            yield
        except NeedsPerson as error:
            raise NeedsPerson(_readable(redact(str(error)))) from None
        except WorkspaceError as error:
            cause = _readable(redact(host.outage or str(error)))[-MAX_COMPLAINT_CHARACTERS:]
            raise WorkspaceError(f"could not {action}: {cause}") from None


def _readable(text: str) -> str:
    """Replace what is not UTF-8, as a file's name may be."""
    return text.encode(errors="replace").decode()
