"""Looking for secrets in commits that are about to leave this machine."""

import tempfile
from collections.abc import Sequence

from lorenz.git.errors import GitError, GitKilled
from lorenz.git.repository import HomeRepository
from lorenz.workflow.redaction import Redactor

MIN_LENGTH = 8  # A shorter value is in most code by chance.
CHUNK_BYTES = 1 << 20
_LOG = ("log", "--stdin", "--reverse", "-p", "--cc", "--text", "-U0", "--no-ext-diff", "--no-textconv", "--no-color")


def find_leak(home: HomeRepository, commit: str, public: Sequence[str], known: Redactor) -> str | None:
    """Where a commit that `public` lacks holds a secret. A later commit that takes it out does not help."""
    revisions = "".join(f"{line}\n" for line in (commit, *(f"^{each}" for each in public))).encode()
    with tempfile.TemporaryFile() as log:
        home.git.raw(*_LOG, "--no-show-signature", "--format=%x00%H%n%B", stdin=revisions, stdout=log)
        log.seek(0)
        found: set[str] = set()
        while lines := log.readlines(CHUNK_BYTES):
            found.update(known.known_in(b"".join(lines).decode(errors="replace")))
        secrets = [each.encode() for each in found if len(each) >= MIN_LENGTH and not _is_public(home, each, public)]
        if not secrets:
            return None
        log.seek(0)
        holder, place = commit, "its message"
        for line in log:
            if line.startswith(b"\0"):
                holder, place = line[1:41].decode(errors="replace"), "its message"
            elif line.startswith(b"+++ b/"):
                place = known.code(line[6:].decode(errors="replace").strip())
            if any(secret in line for secret in secrets):
                break
    return f"commit {holder[:8]}, in {place}"


def _is_public(home: HomeRepository, secret: str, commits: Sequence[str]) -> bool:
    try:
        home.git("grep", "-q", "-F", "-f", "-", *commits, stdin=[secret])
    except GitKilled:
        raise
    except GitError:
        return False
    return True
