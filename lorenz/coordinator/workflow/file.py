"""Noticing that WORKFLOW.md was saved, and loading it. A load may run `op`, so it belongs on a thread."""

import os
import time
from pathlib import Path

from actors.wire import Message
from lorenz.coordinator.events import ProjectReplaced, WorkflowLoaded, WorkflowRejected, WorkflowsRestored
from lorenz.coordinator.records.durable import DurableState
from lorenz.coordinator.workflow.sources import unmasked
from lorenz.model.daemon import Boot
from lorenz.model.settings import Workflow
from lorenz.model.state_paths import StatePaths
from lorenz.workflow.errors import WorkflowError
from lorenz.workflow.load import check_reload, load_workflow

SETTLE_SECONDS = 0.03  # An editor may write a file in several steps.
COMPARED_CHARACTERS = 1 << 20


class WorkflowFile:
    """Watches and loads the workflow file."""

    def __init__(self, boot: Boot) -> None:
        self._boot = boot
        self._path = Path(boot.workflow.path)
        self._stamp = self._read_stamp()
        started_with = boot.workflow.source.removeprefix("\ufeff").splitlines()
        self._is_as_at_boot = bool(self._stamp and self._stamp[1].splitlines() == started_with)
        if not self._is_as_at_boot:
            self._stamp = (0, "")

    def has_changed(self) -> bool:
        return self._read_stamp() != self._stamp

    def load(self) -> Message:
        for _ in range(20):
            self._stamp = self._read_stamp()
            time.sleep(SETTLE_SECONDS)
            if not self.has_changed():
                break
        if self._stamp and StatePaths(self._boot.paths.workflow).key != self._boot.paths.key:
            return ProjectReplaced()
        try:
            workflow = load_workflow(self._path, self._boot.overrides)
            notices = check_reload(self._boot.workflow, workflow)
        except WorkflowError as error:
            return WorkflowRejected(str(error))
        return WorkflowLoaded(workflow, (*notices, *workflow.warnings))

    def restore(self, durable: DurableState) -> WorkflowsRestored:
        """The file may be broken just now, so a replaced Coordinator starts from the ledger's last good one."""
        at_boot = self._boot.workflow
        current = at_boot.digest if self._is_as_at_boot else durable.totals.workflow
        workflows: dict[str, Workflow] = {at_boot.digest: at_boot}
        errors = []
        for digest in {current, *(run.workflow for run in durable.runs.values())} - workflows.keys():
            if digest not in durable.sources:
                continue
            texts = "\n".join([at_boot.source, (self._read_stamp() or (0, ""))[1]])
            if (source := unmasked(durable.sources[digest], at_boot.secrets, texts)) is None:
                errors.append("a secret that was written out in it is no longer in the file")
            else:
                try:
                    workflows[digest] = load_workflow(self._path, self._boot.overrides, source=source)
                except WorkflowError as error:
                    errors.append(str(error))
        return WorkflowsRestored((workflows.get(current, at_boot), *workflows.values()), tuple(errors))

    def _read_stamp(self) -> tuple[int, str] | None:
        """A touch counts as a change, since it is how to have secrets read again."""
        try:
            with self._path.open(encoding="utf-8-sig", errors="replace") as file:
                return os.fstat(file.fileno()).st_mtime_ns, file.read(COMPARED_CHARACTERS)
        except OSError:
            return None
