"""Writing into a workspace's `.git` what it inherits from the source: settings, excludes, hooks and `origin`."""

import hashlib
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from lorenz.git.checkout_record import CheckoutRecord
from lorenz.git.command import FALLBACK_IDENTITY
from lorenz.git.errors import GitError
from lorenz.git.inheritance import NO_PUSH
from lorenz.git.messages import Description, FilePart
from lorenz.git.parts import chunks, with_offsets
from lorenz.git.shell import Shell, Stream
from lorenz.git.signing import signed_commit
from lorenz.git.working_copy import START, WorkingCopy

STAND_IN = ".git/lorenz-origin"  # The `origin` of a source that has no remote, so that `git fetch` and `git pull` work.
_BEGIN, _END = b"# Lorenz rewrites the lines from here", b"# to here.\n"


def initialize(shell: Shell, description: Description, borrows: bool) -> None:
    options = ("--template=", f"--object-format={description.object_format}", f"--initial-branch={description.branch}")
    lend = f"printf '%s\\n' {shlex.quote(description.objects)} >.git/objects/info/alternates" if borrows else "true"
    shell.run(f"git init -q {shlex.join(options)} . && mkdir .git/hooks && {lend}")


def borrow(shell: Shell, description: Description) -> None:
    """Let the repository use the home repository's objects, in place of copies."""
    listed = shell.run("contents .git/objects/info/alternates").splitlines()
    if (objects := os.fsencode(description.objects)) not in listed:
        # After the state folder has moved, git would complain of the old path at every command.
        in_state_folder = objects.split(b"/")[-3:]
        kept = [each for each in listed if each.split(b"/")[-3:] != in_state_folder or os.path.isdir(each)]
        shell.put(".git/objects/info/alternates", b"\n".join([*kept, objects, b""]))


def configure(copy: WorkingCopy, record: CheckoutRecord, description: Description, is_on_daemon_machine: bool) -> None:
    """Write the source's settings. One that a hook or the agent has changed stays as it is."""
    settings = {"remote.origin.fetch": "+refs/heads/*:refs/remotes/origin/*", **description.settings}
    if "remote.origin.url" not in settings:
        stand_in = f"{os.path.dirname(copy.git_folder)}/{STAND_IN}"
        settings |= {"remote.origin.url": stand_in, f"url.{NO_PUSH}.pushinsteadof": stand_in}
    for key, value in FALLBACK_IDENTITY.items():  # Without them git refuses to commit.
        if key not in settings and not copy.run(f"git --git-dir={copy.scratch} config {key} || true"):
            settings[key] = value
    copy.settings = settings
    if settings.get("commit.gpgsign") == "true" and not is_on_daemon_machine and not _can_sign(copy):
        settings |= {"commit.gpgsign": "false", "tag.gpgsign": "false"}
    if settings == record.settings:
        return
    if not record.settings:  # The repository is new, and one write is quicker than a git for each.
        copy.run("cat >>.git/config", os.fsencode("".join(map(_config_entry, settings.items()))))
        record.settings = settings
        return
    config = "git config --file .git/config"
    present = dict(entry.partition("\n")[::2] for entry in os.fsdecode(copy.run(f"{config} -z --list")).split("\0"))
    lines = [
        f"{config} {shlex.join(['--replace-all', key, settings[key]] if key in settings else ['--unset-all', key])}"
        for key in {**record.settings, **settings}
        if present.get(key) in (None, record.settings.get(key)) and present.get(key) != settings.get(key)
    ]
    copy.run(" && ".join(["true", *lines]))
    record.settings = settings


def _config_entry(setting: tuple[str, str]) -> str:
    def quoted(text: str) -> str:
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'

    section, *subsection, name = setting[0].split(".")
    heading = f"{section} {quoted('.'.join(subsection))}" if subsection else section
    return f"[{heading}]\n\t{name} = {quoted(setting[1])}\n"


def write_excludes(shell: Shell, record: CheckoutRecord) -> None:
    """Write what Lorenz leaves out of commits, so that the agent's own `git add` leaves it out too."""
    text = shell.run("contents .git/info/exclude")
    others = re.sub(b"%s.*?%s" % (re.escape(_BEGIN), re.escape(_END)), b"", text, flags=re.DOTALL)
    if (wanted := b"%s\n%s%s%s" % (_BEGIN, record.all_excludes(), _END, others)) != text:
        shell.put(".git/info/exclude", wanted)


def due_files(
    copy: WorkingCopy, record: CheckoutRecord, parts: tuple[FilePart, ...], parts_file: Path, kind: str
) -> Iterator[tuple[str, Stream, int]]:
    """The path, content and mode of each that is missing, or whose original has changed since it was last written."""
    folder = b".git/hooks/" if kind == "hook" else b""
    if not (wanted := {folder + part.name: (part, start) for part, start in with_offsets(parts) if part.kind == kind}):
        return
    if kind == "hook" and copy.matching('[ -L "$each" ]', [b".git/hooks"]):
        return  # The repository has hooks of its own, which a set-up hook has linked here.
    missing = {*copy.matching('[ ! -e "$each" ]', wanted)}
    with parts_file.open("rb") as file:
        for path, (part, start) in wanted.items():
            checksum = hashlib.sha256()
            for chunk in chunks(file, start, part.size):
                checksum.update(chunk)
            if path in missing or record.received.get(path) != checksum.hexdigest():
                yield os.fsdecode(path), Stream(part.size, chunks(file, start, part.size)), part.mode
                record.received[path] = checksum.hexdigest()


def write_source_refs(shell: Shell, description: Description) -> None:
    """Write them all as `packed-refs`, which is quick, and takes names that differ only in case."""
    listed = "".join(f"{target} {name}\n" for name, target in description.refs.items())
    shell.run("cat >.git/packed-refs", listed.encode())  # The repository is new, so that is no link.


def set_base(copy: WorkingCopy, description: Description, foundation: str) -> None:
    base, name = description.base, description.base_name or "HEAD"
    ref = f"refs/remotes/origin/{name}"
    default = [("symbolic-ref", "refs/remotes/origin/HEAD", ref)] if description.base_name else []
    copy.write_refs(("update-ref", START, foundation), ("update-ref", "--no-deref", ref, base), *default)
    if "remote.origin.url" not in description.settings:
        head = f"ref: refs/heads/{name}" if description.base_name else base
        refs = f"{base} refs/heads/{name}\n" if description.base_name else ""
        copy.run(
            f"rm -rf {STAND_IN} && git init -q --bare --template= --object-format={copy.object_format} {STAND_IN} && "
            f"cd {STAND_IN} && echo ../../objects >objects/info/alternates && echo {shlex.quote(head)} >HEAD && "
            f"printf %s {shlex.quote(refs)} >packed-refs && {{ [ ! -f ../shallow ] || cp ../shallow .; }}"
        )


def _can_sign(copy: WorkingCopy) -> bool:
    """Whether signing works on this host. The user's key may be on the daemon's machine alone."""
    try:
        signed_commit(copy, copy.git("mktree").decode().strip(), (), b"probe")
    except GitError:
        return False
    return True
