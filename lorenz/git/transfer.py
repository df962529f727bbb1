"""Carrying commits and files between a workspace and the home repository."""

import os
import re
import shlex
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, TypeVar

import msgspec

from lorenz.git.checkout_record import CheckoutRecord
from lorenz.git.large_files import stored_at
from lorenz.git.link import HomeLink
from lorenz.git.messages import Compare, Comparison, FilePart, Leftover, Request, Target, Upload, Work
from lorenz.git.parts import chunks, pack_range, with_offsets
from lorenz.git.shell import Stream
from lorenz.git.working_copy import START, WorkingCopy

Answer = TypeVar("Answer")


class Transfer:
    """The files of one operation, on the Session's machine."""

    def __init__(self, link: HomeLink, folder: Path, cancel: threading.Event | None) -> None:
        self._link, self._cancel = link, cancel
        self._upload, self.download = folder / "upload", folder / "download"

    def ask(self, request: Request, answer_type: type[Answer]) -> Answer:
        """What `pack` last wrote goes with it. The answer's file stays in `download` until the next request."""
        upload = self._upload if self._upload.exists() and getattr(request, "upload", None) else None
        self.download.unlink(missing_ok=True)
        answer = self._link.exchange(msgspec.json.encode(request), upload, self.download, self._cancel)
        self.download.touch()
        return msgspec.json.decode(answer, type=answer_type)

    def pack(
        self,
        copy: WorkingCopy,
        record: CheckoutRecord,
        work: Work,
        leftovers: Sequence[Leftover] = (),
        also: Collection[str] = (),
        inner: Sequence[WorkingCopy] = (),
        cut_at: Collection[str] = (),
    ) -> Upload:
        """Write what the home repository lacks of these commits, and of the files in Git LFS."""
        large = large_files_in(copy)
        own = [work.head, work.tip, *also]
        asked = tuple({*known_commits(copy, record), *own, *(each.commit for each in leftovers)})
        others = tuple(each.commit for each in leftovers)
        known = self.ask(
            Compare(slot=record.slot, commits=asked, large_files=tuple(large), leftovers=others), Comparison
        )
        leftovers = [each for each in leftovers if each.commit not in known.in_source]
        shallow = copy.run(f"contents {' '.join(each.common('shallow') for each in (copy, *inner))}").decode().split()
        cut_at = {*shallow, *cut_at} - {*copy.present(cut_at)}
        parts = []
        with self._upload.open("wb") as parts_file:
            for identifier in {*large} - {*known.large_files}:
                start = parts_file.tell()
                copy.run(f"cat {shlex.quote(f'{copy.large_files}/{stored_at(identifier)}')}", into=parts_file)
                parts.append(FilePart("large", identifier.encode(), parts_file.tell() - start))
            if wants := {*own, *(each.commit for each in leftovers)} - {*known.commits}:
                _write_pack(copy, inner, [*wants, "--not", *known.commits], cut_at, parts_file)
        return Upload(work=work, leftovers=tuple(leftovers), cut_at=tuple(cut_at), parts=tuple(parts))

    def unpack(self, copy: WorkingCopy, target: Target) -> None:
        """Put the last answer's commits and large files into the workspace's repository."""
        with self.download.open("rb") as parts_file:
            for part, start in with_offsets(target.parts):
                content = Stream(part.size, chunks(parts_file, start, part.size))
                copy.shell.put(f".git/lfs/{stored_at(part.name.decode())}", content)
            if target.shallow:
                cut = {*target.shallow, *copy.run("contents .git/shallow").decode().split()}
                copy.shell.put(".git/shallow", "".join(f"{each}\n" for each in sorted(cut)).encode())
                copy.run(f"cp .git/shallow {copy.scratch}/shallow")
            start, size = pack_range(parts_file, target.parts)
            is_empty = not size or os.pread(parts_file.fileno(), 4, start + 8) == bytes(
                4
            )  # The header counts the objects.
            if not is_empty:
                copy.git("index-pack", "--stdin", "--fix-thin", stdin=Stream(size, chunks(parts_file, start, size)))


@contextmanager
def open_transfer(link: HomeLink, cancel: threading.Event | None = None) -> Iterator[Transfer]:
    with TemporaryDirectory(prefix="lorenz-git-") as folder:
        yield Transfer(link, Path(folder), cancel)


def known_commits(copy: WorkingCopy, record: CheckoutRecord) -> list[str]:
    """Those of the workspace that the home repository is likely to have."""
    named = copy.own_git("for-each-ref", "--format=%(objectname)", START, "refs/remotes/origin/HEAD").split()
    return copy.present([*record.shared, *named])


def large_files_in(copy: WorkingCopy) -> list[str]:
    folder = shlex.quote(f"{copy.large_files}/objects")
    listed = copy.run(f"[ ! -d {folder} ] || find {folder} -type f")
    return [name.decode() for name in re.findall(rb"/([0-9a-f]{64})$", listed, re.MULTILINE)]


def _write_pack(
    copy: WorkingCopy, inner: Sequence[WorkingCopy], revisions: Sequence[str], cut_at: Collection[str], into: IO[bytes]
) -> None:
    """From one more scratch repository, which sees the objects of all."""
    folder = '"$scratch"/pack'
    copy.run(
        f"rm -rf {folder} && git init -q --bare --template= --object-format={copy.object_format} {folder} && "
        f"printf '%s\\n' {' '.join(each.objects for each in (copy, *inner))} >{folder}/objects/info/alternates && "
        f"cat >{folder}/shallow",
        "".join(f"{each}\n" for each in sorted(cut_at)).encode(),
    )
    pack = f"git --git-dir={folder} pack-objects -q --revs --thin --delta-base-offset --stdout"
    copy.run(pack, "".join(f"{line}\n" for line in revisions).encode(), into)
