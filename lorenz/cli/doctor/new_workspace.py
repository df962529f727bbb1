"""What a workspace holds before its first hook, as far as that shows without making one."""

import os
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path

from lorenz.git.source import Source
from lorenz.hosts.workspace import WorkspaceError
from lorenz.model.settings import Workflow

FOLDER, PLAIN_FILE = "040000", "100644"  # Git's modes.


class NewWorkspace:
    """Answers which files a new workspace would have."""

    def __init__(self, workflow: Workflow) -> None:
        self._workflow, self._settings = workflow, workflow.workspace
        self._source = Source(self._settings.repo) if self._settings.repo else None
        self.is_checkout = self._source is not None

    @property
    def is_certain(self) -> bool:
        """A forge's base may be ahead of the user's. In an empty folder, git and npm look in the folders above."""
        if self.is_checkout:
            return self._workflow.forge is None
        root = Path(self._settings.root)
        return not any(os.path.exists(each / name) for each in root.parents for name in (".git", "package.json"))

    def lacks(self, path: str) -> bool:
        """False if that is not known."""
        parts = Path(path).parts
        if parts[0] == ".lorenz":  # Lorenz puts skills there.
            return False
        if not self.is_checkout:
            return True
        if self._base is None or parts[0] == ".git" or self._is_copied(path):
            return False
        for depth in range(1, len(parts) + 1):
            if (mode := self._mode("/".join(parts[:depth]))) != FOLDER:  # A link or a submodule may hold anything.
                return mode is None
        return False

    def is_not_executable(self, path: str) -> bool:
        return self._base is not None and not self._is_copied(path) and self._mode(str(Path(path))) == PLAIN_FILE

    def is_only_the_users(self, path: str) -> bool:
        """An ignored file does not count, as a set-up hook may well make it."""
        if not (self._source and self.lacks(path) and os.path.isfile(Path(self._source.name, path))):
            return False
        return self._source.git.using(GIT_WORK_TREE=self._source.name).ask("check-ignore", self._whole(path)) is None

    def why_not(self, path: str | None = None) -> str:
        """The rest of a sentence that says what a command needs, and the fix."""
        if self._source:
            return (
                f"which {self._settings.base or 'HEAD'} of {self._source.name} does not have. "
                "A workspace holds only what is committed there: commit it, or list it in workspace.copy."
            )
        beside = Path(self._workflow.path).parent / path if path else None
        if beside and os.path.exists(beside):
            return f"and a hook runs in the new workspace, which is empty. Write {beside}, or set workspace.repo."
        return "and a new workspace is empty. Set workspace.repo, or first clone in after_create."

    @cached_property
    def _base(self) -> str | None:
        if not self._source or self._source.is_url:
            return None
        try:
            return self._source.find_base(self._settings.base, self._source.listing()).target
        except WorkspaceError:  # The check of workspace.repo reports it.
            return None

    def _mode(self, path: str) -> str | None:
        """None if the base has nothing there, and empty if git can't tell."""
        assert self._source and self._base
        entry = self._source.git.ask("ls-tree", "--full-tree", self._base, "--", path)
        return "" if entry is None else entry.partition(" ")[0] or None

    def _whole(self, path: str) -> str:
        assert self._source
        return os.path.join(self._source.name, path)

    def _is_copied(self, path: str) -> bool:
        """Errs towards yes."""
        top = Path(path).parts[0]
        return any(fnmatch(top, part) for pattern in self._settings.copy for part in Path(pattern).parts[:1])
