"""Whether a repository can serve as `workspace.repo`, as far as that shows without the network."""

from lorenz.git.command import Git, version_refusal
from lorenz.git.source import Source
from lorenz.hosts.workspace import WorkspaceError


def refusal(repo: str, base: str | None) -> str | None:
    """Why this repository or this git cannot work, with the fix."""
    source = Source(repo)
    try:
        if (too_old := version_refusal(Git(None)("version"))) or source.is_url:
            return too_old
        start = source.find_base(base, source.listing()).target
        attributes = source.git.ask("cat-file", "blob", f"{start}:.gitattributes") or ""
        needs_lfs = "filter=lfs" in attributes and "filter.lfs.clean" in source.config
        if needs_lfs and Git(None).ask("lfs", "version") is None:
            return f"{source.name} keeps files in Git LFS, and git-lfs is not on PATH. Install it."
    except WorkspaceError as error:
        return str(error)
    return None
