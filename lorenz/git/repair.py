"""Getting back what can be had from a workspace's damaged `.git`."""

import re
import shlex

from lorenz.git.errors import GitError
from lorenz.git.working_copy import WorkingCopy

MAX_RECOVERED = 200


def recover_commits(copy: WorkingCopy, damaged: str, head: str) -> str:
    """Copy the commits that are whole into the new repository. Returns the one that HEAD was last at, or `head`."""
    old = shlex.quote(damaged)
    copy.run(f'for each in {old}/{{logs,logs/HEAD,packed-refs}}; do [ ! -L "$each" ] || rm -f "$each"; done')
    moves = _ids(copy.run(f"contents {old}/logs/HEAD | cut -d' ' -f2"))[::-1]
    named = _ids(
        copy.run(f"find {old}/refs {old}/logs/refs/stash -type f ! -path '*/refs/remotes/*' -exec cat {{}} + ; true")
    )
    named += _ids(copy.run(f"contents {old}/packed-refs | grep -v -e refs/remotes/ -e refs/tags/; true"))
    # Git reads an empty object file before it tries another folder.
    copy.run(f"[ ! -d {old}/objects ] || find {old}/objects -type f -size 0 -exec rm -f {{}} +")
    env = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{damaged}/objects"'}
    pack = copy.git_line(
        "pack-objects", "-q", "--revs", "--non-empty", f"{copy.common_folder}/objects/pack/pack", env=env
    )
    recovered: list[str] = []
    for commit in list(dict.fromkeys([*moves[:1], *named, *moves]))[:MAX_RECOVERED]:
        try:
            copy.run(pack, "\n".join([f"{commit}^{{commit}}", "--not", head, *recovered, ""]).encode())
            copy.write_refs(["update-ref", f"refs/recovered/{commit[:12]}", commit])
        except GitError:
            continue  # It is among what was lost. The files are still in the workspace.
        recovered.append(commit)
    for name in ("lfs", "modules"):
        copy.run(f"[ ! -d {old}/{name} ] || [ -L {old}/{name} ] || {{ rm -rf .git/{name} && mv {old}/{name} .git; }}")
    return next((commit for commit in moves if commit in recovered), head)


def _ids(text: bytes) -> list[str]:
    return [found.decode() for found in re.findall(rb"\b[0-9a-f]{40}(?:[0-9a-f]{24})?\b", text)]
