"""The daemon's side of a HomeLink: each request of a checkout, done on the home repository."""

import os
import threading
from pathlib import Path

import msgspec
from msgspec.structs import replace

from lorenz.git import inheritance, large_files
from lorenz.git.advancing import advance
from lorenz.git.delivering import deliver, expect_hand_off, release, report
from lorenz.git.messages import (
    Advance,
    AnyRequest,
    Compare,
    Comparison,
    Deliver,
    Describe,
    Description,
    Leftover,
    Locate,
    Release,
    Send,
    Target,
    Upload,
    Work,
)
from lorenz.git.parts import append_file, chunks, pack_range, with_offsets
from lorenz.git.records import Records
from lorenz.git.repository import FROM_SOURCE, HomeRepository
from lorenz.git.showing import show
from lorenz.git.slots import Slot
from lorenz.git.source import Source
from lorenz.hosts.workspace import WorkspaceError
from lorenz.model.workspaces import CheckoutSpec

MAX_REQUEST_BYTES = 16 << 20


def serve(
    spec: CheckoutSpec, request: bytes, upload: Path | None, download: Path, cancel: threading.Event | None = None
) -> bytes:
    """The request may come from a worker. It can be about this spec's issue alone. Raises WorkspaceError."""
    message = _decode(spec, request)
    source = Source.of(spec, cancel)
    if source.is_url and isinstance(message, Describe | Deliver):
        source.read_ahead()
    try:
        download.unlink(missing_ok=True)
        with HomeRepository(spec.state_folder, cancel).opened() as home:
            return msgspec.json.encode(_answer(home, spec, source, message, upload, download))
    except OSError as error:
        raise WorkspaceError(f"{error}. Check the permissions and the free space on the daemon's machine.") from None


class DirectLink:
    """The HomeLink of a job on the daemon's machine."""

    def __init__(self, spec: CheckoutSpec) -> None:
        self._spec = spec

    def exchange(self, request: bytes, upload: Path | None, download: Path, cancel: threading.Event | None) -> bytes:
        return serve(self._spec, request, upload, download, cancel)


def _decode(spec: CheckoutSpec, request: bytes) -> AnyRequest:
    if len(request) > MAX_REQUEST_BYTES:
        raise WorkspaceError(f"a request to the home repository may have {MAX_REQUEST_BYTES} bytes at most")
    try:
        message: AnyRequest = msgspec.json.decode(request, type=AnyRequest)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise WorkspaceError(f"the home repository got a request that it cannot read: {error}") from None
    if spec.shown and isinstance(message, Send | Deliver | Release):
        raise WorkspaceError("a throw-away checkout has no work to keep")
    if isinstance(message, Deliver):
        needs_own_slot = message.occasion != "removal" or message.submitted is not None
    else:
        needs_own_slot = isinstance(message, Advance) and not message.rebuilds
    if needs_own_slot and message.slot != spec.slot:
        raise WorkspaceError(f"the run of slot {spec.slot} may not change the work of slot {message.slot}")
    return message


def _answer(
    home: HomeRepository, spec: CheckoutSpec, source: Source, message: AnyRequest, upload: Path | None, download: Path
) -> object:
    if isinstance(message, Release):
        records = Records(home.path).of_issue(spec.owner.issue_id, spec.owner.generation)
        return [release(Slot(home, spec, source, record.slot)) for record in records]
    slot = Slot(home, spec, source, message.slot)
    if isinstance(message, Describe):
        return _describe(slot, message, download)
    if not slot.is_known:
        slot.refresh()
    if isinstance(message, Locate):
        return report(slot)
    if isinstance(message, Compare):
        return _compare(slot, message)
    if isinstance(message, Advance):
        return _advance(slot, message, upload, download)
    if isinstance(message, Send):
        expect_hand_off(slot, _receive(slot, message.upload, upload).work.head)
        return None
    return deliver(slot, message, _receive(slot, message.upload, upload, message.submitted), download)


def _describe(slot: Slot, request: Describe, download: Path) -> Description:
    remarks, refs, source = [], {}, slot.source
    try:
        slot.refresh(request.former)
        refs = {
            name.replace("refs/heads/", "refs/remotes/origin/", 1): each for name, each in slot.source_refs().items()
        }
    except WorkspaceError as error:
        if not (source.is_url and slot.is_known and slot.record.work):
            raise
        remarks.append(f"origin may be out of date, since it could not be read: {error}")
    record = slot.record
    with download.open("wb") as parts_file:
        parts = [append_file(parts_file, "hook", path.name, path) for path in inheritance.hooks(source)]
        for pattern, names in inheritance.copied_files(source, slot.spec.copy if request.wants_copies else ()):
            parts += [append_file(parts_file, "copy", name, Path(source.name, name)) for name in names]
            if not names:
                remarks.append(f"{pattern}, which workspace.copy names, is not in the repository's folder.")
    return Description(
        branch=record.branch,
        object_format="sha1" if len(record.base) == 40 else "sha256",
        objects=str(slot.home.path / "objects"),
        base=record.base,
        base_name=record.base_name,
        refs={name: target for name, target in refs.items() if name.isprintable()},
        settings=inheritance.workspace_settings(source, slot.home.git, record.base),
        excludes=inheritance.excludes(source),
        parts=tuple(parts),
        remarks=tuple(remarks),
    )


def _compare(slot: Slot, request: Compare) -> Comparison:
    commits = slot.home.present(request.commits)
    if not slot.home.is_whole(*commits):  # Some came with a history that was cut off.
        commits = list(filter(slot.home.is_whole, commits))
    stored = (each for each in request.large_files if (slot.store.large_files / large_files.stored_at(each)).exists())
    if asked := {*commits} & {*request.leftovers}:
        asked -= {*slot.home.git.lines("rev-list", "--stdin", "--not", f"--glob={FROM_SOURCE}/*", stdin=asked)}
    return Comparison(tuple(commits), tuple(asked), tuple(stored))


def _advance(slot: Slot, request: Advance, upload: Path | None, download: Path) -> Target:
    home, record = slot.home, slot.record
    if slot.spec.shown:
        target = show(slot, request.wants_patches)
    elif request.rebuilds:
        known = [work.head for work in (record.held.get(request.position.token), record.work) if work]
        head = [*home.present([request.rebuilds]), *known, record.start][0]
        target = Target(work=Work(head), revision=request.position.revision, foundation=slot.foundation_of(head))
    else:
        target = advance(slot, request.position, request.upload and _receive(slot, request.upload, upload))
    with download.open("wb") as parts_file:
        is_unchanged = request.upload is not None and request.upload.work == target.work
        needed = {} if is_unchanged else large_files.needed_by(slot.store, target.work.tip)
        lacking = sorted(needed.keys() - {*request.has_large_files})
        parts = [append_file(parts_file, "large", identifier, needed[identifier]) for identifier in lacking]
        if not request.borrows:
            wants = {target.work.tip, target.foundation, record.base, *target.refs.values()}
            home.write_pack(parts_file, wants | (home.pinned(FROM_SOURCE) & {*request.wants}), request.has)
    return replace(target, parts=tuple(parts), shallow=tuple(home.shallow()))


def _receive(slot: Slot, upload: Upload, file: Path | None, submitted: str | None = None) -> Upload:
    """Read the file into the home repository. A leftover whose history was cut off gets another id."""
    home = slot.home
    if file:
        with file.open("rb") as parts_file:
            for part, start in with_offsets(upload.parts):
                large_files.receive(slot.store, os.fsdecode(part.name), chunks(parts_file, start, part.size))
            start, size = pack_range(parts_file, upload.parts)
            if size > 0:
                home.read_pack(parts_file, start)
    leftovers = [Leftover(each.kind, home.made_whole(each.commit, upload.cut_at)) for each in upload.leftovers]
    own = [upload.work.head, upload.work.tip, submitted or upload.work.head]
    named = [*own, *(each.commit for each in leftovers)]
    new = home.lacking_pins(named)
    kinds = home.git.lines("cat-file", "--batch-check=%(objecttype)", stdin=new) if new else ["commit"]
    if {*kinds} != {"commit"} or not home.is_whole(*named):
        raise WorkspaceError(
            "the workspace's commits lack some of their history. If it was fetched with --depth, fetch the rest there."
        )
    home.pin(*own)
    return replace(upload, leftovers=tuple(leftovers))
