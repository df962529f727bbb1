"""Putting skills into a workspace.

Each file is replaced in one step and only then are strays removed, so runs that share a workspace can do this at
once, and an agent at work there never finds a skill missing.
"""

import stat
from collections.abc import Sequence
from pathlib import Path
from posixpath import join

from lorenz.hosts.host import UNFINISHED, Host
from lorenz.hosts.workspace import LORENZ_FOLDER, WorkspaceError, descend, explained

Tree = dict[str, "Tree | Path"]


def install_skills(host: Host, workspace: str, sources: Sequence[str], agents_folder: str | None = None) -> None:
    """`sources` are folders on this machine. Of two with one name, the later wins.

    `agents_folder`, such as `.claude`, gets a copy too, for an agent that takes `.lorenz` for a project of its own.
    """
    if not sources:
        return
    with explained(f"install skills in {workspace}"):
        skills = {Path(source).name: read_skill(Path(source)) for source in sources}
        target = _make_ignored_folder(host, workspace, "skills")
        for name, tree in skills.items():
            _mirror(host, tree, join(target, name))
        if agents_folder:
            _mirror(host, {**skills}, join(_make_ignored_folder(host, workspace, agents_folder), "skills"))


def _make_ignored_folder(host: Host, workspace: str, name: str) -> str:
    own, target = descend(workspace, (LORENZ_FOLDER, name))
    for folder in (own, target):
        # It may be the repository's own link, so it is neither followed nor replaced.
        if host.kind(folder) == "symlink":
            raise WorkspaceError(f"unsafe symlink in workspace path: {folder}. Remove the link; skills go there.")
    host.make_folders(target)
    host.write(join(target, ".gitignore"), b"*\n")
    return target


def read_skill(source: Path) -> Tree:
    if not source.is_symlink() and not source.exists():
        raise WorkspaceError(f"workspace_skill_source_missing: {source}")
    if isinstance(tree := _read(source), Path):
        raise WorkspaceError(f"workspace_skill_source_unsupported: {source}")
    return tree


def _read(source: Path) -> Tree | Path:
    if source.is_symlink():
        raise WorkspaceError(f"workspace_skill_source_symlink: {source}")
    if source.is_dir():
        return {child.name: _read(child) for child in source.iterdir()}
    if not source.is_file():
        raise WorkspaceError(f"workspace_skill_source_unsupported: {source}")
    return source


def _mirror(host: Host, tree: Tree, target: str) -> None:
    host.unlink(target)
    host.make_folders(target)
    present = host.list_folder(target)
    for name, source in tree.items():
        path = join(target, name)
        if isinstance(source, Path):
            if present.get(name) == "folder":
                host.remove(path)
            host.write(path, source.read_bytes(), stat.S_IMODE(source.stat().st_mode))
        else:
            _mirror(host, source, path)
    for name in present.keys() - tree.keys():
        if not name.startswith(UNFINISHED):
            host.remove(join(target, name))
