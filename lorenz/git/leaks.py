"""Looking for secrets in commits that are about to leave this machine."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO

from lorenz.git.errors import GitError, GitKilled
from lorenz.git.large_files import stored_at
from lorenz.git.store import BranchStore
from lorenz.workflow.redaction import Redactor

MIN_LENGTH = 8  # A shorter value is in most code by chance.
CHUNK_BYTES, OVERLAP_BYTES = 1 << 20, 1 << 13
_LOG = ("log", "--stdin", "--reverse", "-p", "--cc", "--text", "-U0", "--no-ext-diff", "--no-textconv", "--no-color")
_LARGE_FILE = re.compile(rb"\++oid sha256:([0-9a-f]{64})")


def find_leak(store: BranchStore, commit: str, public: Sequence[str], known: Redactor) -> str | None:
    """Where a commit that `public` lacks holds a secret. A later commit that takes it out does not help."""

    def secrets_in(file: IO[bytes]) -> list[bytes]:
        found = {each for text in _chunks(file) for each in known.known_in(text) if len(each) >= MIN_LENGTH}
        return [each.encode() for each in found if not _is_public(store, each, public)]

    def has_a_large_file_with_one(line: bytes) -> bool:
        pointer = _LARGE_FILE.match(line)
        if not (pointer and (path := store.large_files / stored_at(pointer[1].decode())).exists()):
            return False
        with path.open("rb") as content:
            return bool(secrets_in(content))

    revisions = "".join(f"{line}\n" for line in (commit, *(f"^{each}" for each in public))).encode()
    with tempfile.TemporaryFile() as log:
        store.home.git.raw(*_LOG, "--no-show-signature", "--format=%x00%H%n%B", stdin=revisions, stdout=log)
        log.seek(0)
        secrets, holder, where = secrets_in(log), commit, "its message"
        log.seek(0)
        for line in log:
            if header := re.fullmatch(rb"\0([0-9a-f]{40,64})\n", line):
                holder, where = header[1].decode(), "its message"
            elif line.startswith(b"+++ "):
                where = known.code(line[4:].removeprefix(b"b/").decode(errors="replace").strip())
            if any(secret in line for secret in secrets) or has_a_large_file_with_one(line):
                return f"commit {holder[:8]}, in {where}"
    return None


def _chunks(file: IO[bytes]) -> Iterator[str]:
    end = b""
    while chunk := file.read(CHUNK_BYTES):
        yield (end + chunk).decode(errors="replace")
        end = chunk[-OVERLAP_BYTES:]


def _is_public(store: BranchStore, secret: str, commits: Sequence[str]) -> bool:
    try:
        store.home.git("grep", "-q", "-F", "-f", "-", *commits, stdin=[secret])
    except GitKilled:
        raise
    except GitError:
        return False
    return True
