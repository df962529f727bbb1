"""One operation on a checkout: the steps that its shell, its record and the home repository take together."""

import secrets
import shlex
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Literal, TypeVar

from msgspec.structs import replace

from lorenz.git import git_folder, snapshots
from lorenz.git.checkout_record import CheckoutRecord
from lorenz.git.errors import GitError
from lorenz.git.messages import Advance, Describe, Description, FormerCheckout, Leftover, Target, Upload
from lorenz.git.repair import recover_commits
from lorenz.git.setup_files import hide
from lorenz.git.shell import Shell
from lorenz.git.snapshots import Snapshot
from lorenz.git.transfer import Transfer, known_commits, large_files_in
from lorenz.git.working_copy import WorkingCopy
from lorenz.hosts.workspace import WorkspaceError

Result = TypeVar("Result")
Depth = Literal["work", "leftovers", "everything"]

GIT_FOLDER = "git"  # In the workspace's metadata. It is the only part of that which git may write.
_OPERATION_FILES = "rebase-merge rebase-apply sequencer MERGE_* CHERRY_PICK_HEAD REVERT_HEAD BISECT_*"


class Operation:
    """The steps from which Checkout builds each of its operations. They share one shell and one transfer."""

    copy: WorkingCopy

    def __init__(
        self,
        shell: Shell,
        transfer: Transfer,
        record: CheckoutRecord,
        save_record: Callable[[], None],
        path_in_metadata: Callable[[str], str],
        is_on_daemon_machine: bool,
    ) -> None:
        """`path_in_metadata` gives the path of a file in the workspace's metadata."""
        self.shell, self.transfer, self.record, self.save_record = shell, transfer, record, save_record
        self._path_in_metadata, self._is_on_daemon_machine = path_in_metadata, is_on_daemon_machine

    def open(self) -> None:
        """Make an existing workspace fit to work on."""
        try:
            self.shell.run("is_self_contained")
            self.copy = WorkingCopy(self.shell, ".", self.record.settings)
            is_damaged = self.record.is_rebuilding or not self.copy.head
        except GitError:
            is_damaged = True
        if is_damaged:
            self._rebuild()
        elif self.record.is_from_former_release:
            self._migrate()
        if self.record.set_up.before:
            self.finish_setting_up()

    def with_repair(self, action: Callable[[], Result]) -> Result:
        """Run the action. If it fails because `.git` lacks objects, rebuild that and run it once more."""
        try:
            return action()
        except GitError:
            if self.copy.ask("fsck", "--connectivity-only", "--no-dangling", "--no-reflogs") is not None:
                raise
        self._rebuild()
        return action()

    def describe(self, wants_copies: bool = False, former: FormerCheckout | None = None) -> Description:
        request = Describe(slot=self.record.slot, former=former, wants_copies=wants_copies)
        description = self.transfer.ask(request, Description)
        self.record.branch, self.record.excludes = description.branch, description.excludes
        self.transfer.download.replace(self._described)
        return description

    def initialize(self, description: Description) -> None:
        git_folder.initialize(self.shell, description, self._is_on_daemon_machine)
        self.record.settings = {}
        self.copy = WorkingCopy(self.shell, ".", {})
        self.configure(description)

    def configure(self, description: Description) -> None:
        if self._is_on_daemon_machine:
            git_folder.borrow(self.shell, description)
        git_folder.configure(self.copy, self.record, description, self._is_on_daemon_machine)
        git_folder.write_excludes(self.shell, self.record)
        for file in git_folder.due_files(self.copy, self.record, description.parts, self._described, "hook"):
            self.shell.put(*file)

    def copy_files(self, description: Description) -> None:
        for file in git_folder.due_files(self.copy, self.record, description.parts, self._described, "copy"):
            if not self.record.set_up.before:
                self.begin_setting_up()
            self.shell.put(*file)
        if self.record.set_up.before:
            self.finish_setting_up()

    def advance(
        self, description: Description, upload: Upload | None, rebuilds: str | None = None, wants_patches: bool = False
    ) -> Target:
        """Ask what the workspace should hold, and fetch that."""
        copy, record = self.copy, self.record
        request = Advance(
            slot=record.slot,
            position=record.position,
            upload=upload,
            rebuilds=rebuilds,
            borrows=self._is_on_daemon_machine,
            has=(upload.work.tip, *known_commits(copy, record)) if upload else (),
            has_large_files=tuple(large_files_in(copy)) if upload else (),
            wants=() if upload or self._is_on_daemon_machine else tuple({*description.refs.values()}),
            wants_patches=wants_patches,
        )
        target = self.transfer.ask(request, Target)
        self.transfer.unpack(copy, target)
        if not upload:
            git_folder.write_source_refs(self.shell, description)
        git_folder.set_base(copy, description, target.foundation)
        if target.refs:
            copy.write_refs(*(["update-ref", name, commit] for name, commit in target.refs.items()))
        record.share(target.work.head, target.work.tip, description.base)
        return target

    def move_to(self, target: Target, snapshot: Snapshot | None) -> None:
        """The files that differ from the snapshot are written. Those that were set up stay."""
        copy, work = self.copy, target.work
        copy.git("-c", "checkout.workers=0", "read-tree", "--reset", "-u", work.tip)
        if work.uncommitted:
            copy.git("read-tree", "--reset", work.head)
        copy.install_index(snapshot.status.flagged if snapshot else {})
        if target.replaces:
            copy.run(f"cd .git && rm -rf {_OPERATION_FILES}")
            copy.write_refs(["symbolic-ref", "HEAD", f"refs/heads/{self.record.branch}"])
        copy.write_refs(["update-ref", "-m", "lorenz", "HEAD", work.head])
        copy.head, copy.is_unborn = work.head, False
        copy.in_progress = None if target.replaces else copy.in_progress

    def snapshot(self) -> Snapshot:
        return snapshots.take_snapshot(self.copy, self.record.set_up, self.record.all_excludes())

    def gather(self, depth: Depth, also: Collection[str] = (), apart: Collection[str] = ()) -> tuple[Snapshot, Upload]:
        """Pack the workspace's work for the next request. `apart` are folders that are workspaces of their own."""
        copy, snapshot = self.copy, self.snapshot()
        work, leftovers = snapshots.work_of(copy, snapshot)
        inner: list[WorkingCopy] = []
        cut_at: set[str] = set()
        if depth != "work":
            kept = [work.tip, *also, *(each.commit for each in leftovers)]
            leftovers += snapshots.other_commits(copy, kept, with_reflog=depth == "everything")
            candidates = [path for path in self.record.set_up.made if path.endswith(b"/")]
            candidates += snapshots.hidden_repositories(copy, snapshot.status) if depth == "everything" else []
            for each in snapshots.inner_repositories(copy, snapshot.status, candidates, apart):
                tips, pushed = snapshots.inner_work(each, has_own_refs=each.copy.common_folder != copy.common_folder)
                if tips and each.copy.object_format != copy.object_format:
                    raise WorkspaceError(
                        f"{each.copy.folder} is a repository of its own, in another object format, with work that is "
                        "not pushed. Push it, or delete that folder."
                    )
                leftovers += [Leftover("inner", tip) for tip in tips]
                inner += [each.copy] if tips else []
                cut_at |= pushed
        upload = self.transfer.pack(copy, self.record, work, leftovers if depth != "work" else (), also, inner, cut_at)
        return snapshot, replace(upload, is_midway=copy.in_progress is not None)

    def begin_setting_up(self) -> None:
        self.record.set_up.begin(self.copy, self.copy.status(self.record.all_excludes()))
        self.save_record()

    def finish_setting_up(self) -> None:
        set_up, status = self.record.set_up, self.copy.status(self.record.all_excludes())
        if to_hide := set_up.finish(self.copy, status):
            self.save_record()
            hide(self.copy, status, to_hide)
        git_folder.write_excludes(self.shell, self.record)
        set_up.before = None
        self.save_record()

    @property
    def _described(self) -> Path:
        return self.transfer.download.with_name("described")

    def _former(self, published: str | None = None) -> FormerCheckout | None:
        """For a workspace from before the home repository, which now gets its token."""
        record = self.record
        if not record.is_from_former_release:
            return None
        record.token, record.settings, record.source = secrets.token_hex(8), {"remote.origin.url": record.source}, ""
        return FormerCheckout(record.branch, published)

    def _migrate(self) -> None:
        """Convert a checkout that the last release made."""
        copy = self.copy
        published = copy.own_git(
            "for-each-ref", "--format=%(objectname)", "refs/lorenz-sent", "refs/lorenz/known"
        ).split()
        self.shell.run("clear_locks")
        self.configure(self.describe(former=self._former(published[0] if published else None)))
        # The baseline was noted right after `after_create`, so an untracked file that is no newer is that hook's.
        untracked = copy.status(self.record.all_excludes()).untracked
        is_older = f'[ -n "$(find "$each" -prune ! -cnewer {shlex.quote(self._path_in_metadata("baseline"))})" ]'
        self.record.set_up.made |= {*copy.matching(is_older, untracked)}
        git_folder.write_excludes(self.shell, self.record)
        self.save_record()

    def _rebuild(self) -> None:
        """Make a new `.git` around the files as they are."""
        record, damaged = self.record, f"{self._path_in_metadata(GIT_FOLDER)}/damaged"
        description, aside = self.describe(former=self._former()), shlex.quote(damaged)
        if not record.is_rebuilding:
            self.shell.run(f"[ ! -e {aside} ] || mv {aside} {aside}-{secrets.token_hex(4)}")
            record.is_rebuilding = True
            self.save_record()
        self.shell.run(
            f"if [ -d .git ] && [ ! -L .git ] && [ ! -e {aside} ]; then mv .git {aside}; else rm -rf .git; fi"
        )
        self.shell.run(f"mkdir -p {aside}")
        self.initialize(description)
        target = self.advance(description, None, rebuilds=record.shared[0] if record.shared else description.base)
        self.copy.head, self.copy.is_unborn = recover_commits(self.copy, damaged, target.work.head), False
        self.copy.git("read-tree", self.copy.head)
        self.copy.install_index()
        self.copy.write_refs(["update-ref", "-m", "lorenz", "HEAD", self.copy.head])
        record.is_rebuilding = False
        record.remarks.append(
            "This workspace's .git was damaged, and has been made anew. The files are as they were. Other commits that "
            "could be recovered are under refs/recovered/. Check `git log` and `git status`."
        )
        self.save_record()
