"""What of a job goes to a worker agent, and on what terms."""

import stat
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from lorenz.hosts.skills import Tree, read_skill
from lorenz.hosts.workspace import WorkspaceError, explained
from lorenz.model.jobs import HostJobSpec, WorkspaceJobSpec, WrapUpSpec
from lorenz.model.settings import WorkerSettings
from lorenz.model.uplink import FRESH_MS, Assignment, SkillFile, Terms

STOP_MS = 15_000  # To cancel the turn, and to end the bridge and what it left.
HOOK_KILL_MS = 5000
MAX_SKILL_BYTES = 32 << 20


def terms_for(spec: HostJobSpec) -> Terms:
    if isinstance(spec, WorkspaceJobSpec):  # It takes no orders, so there is nothing to wait for but its hook.
        return Terms(spec.hooks.timeout_ms + FRESH_MS, STOP_MS)
    hooks = spec.workflow.hooks
    after_run_ms = hooks.timeout_ms + HOOK_KILL_MS if "after_run" in hooks.scripts else 0
    return Terms(spec.workflow.orphan_grace_ms + FRESH_MS, STOP_MS + after_run_ms)


def pack(spec: HostJobSpec) -> Assignment:
    """The job as a local one, without the tracker's or the driver's credentials. Raises WorkspaceError."""
    here = replace(spec.location, worker=replace(spec.worker, host=""))
    if isinstance(spec, WorkspaceJobSpec):
        job = replace(spec, location=here, workers=WorkerSettings(), secrets=())
        job = replace(job, secrets=_held_by(job, spec.secrets))
        return (
            Assignment(terms_for(spec), wrap_up=job)
            if isinstance(job, WrapUpSpec)
            else Assignment(terms_for(spec), removal=job)
        )
    whole = spec.workflow
    tracker = replace(whole.tracker, endpoint=None, api_key=None, options={}, packs={})
    workflow = replace(whole, source="", tracker=tracker, worker=WorkerSettings(), secrets=())
    workflow = replace(workflow, secrets=_held_by(workflow, whole.secrets))
    return Assignment(
        terms_for(spec), run=replace(spec, location=here, workflow=workflow), skills=_skills(whole.skills)
    )


def _held_by(value: object, secrets: tuple[str, ...]) -> tuple[str, ...]:
    """Those that the worker gets anyway, as in an agent's settings, and so should redact."""
    text = msgspec.json.encode(value)
    return tuple(secret for secret in secrets if msgspec.json.encode(secret)[1:-1] in text)


def _skills(sources: tuple[str, ...]) -> tuple[SkillFile, ...]:
    with explained("read the skills"):
        files = dict(_files({Path(source).name: read_skill(Path(source)) for source in sources}))
        if sum(file.stat().st_size for file in files.values()) > MAX_SKILL_BYTES:
            raise WorkspaceError(
                f"the skills are over {MAX_SKILL_BYTES >> 20} MiB, the most that goes to a worker agent. "
                "Have a hook fetch the large files."
            )
        return tuple(
            SkillFile(path, stat.S_IMODE(file.stat().st_mode), file.read_bytes()) for path, file in files.items()
        )


def _files(tree: Tree, above: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Path]]:
    for name, entry in tree.items():
        path = (*above, name.encode(errors="replace").decode())  # A file's name need not be UTF-8.
        yield from [(path, entry)] if isinstance(entry, Path) else _files(entry, path)
