"""What of a job goes to a worker agent, and on what terms."""

import stat
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from lorenz.hosts.skills import Tree, read_skill
from lorenz.hosts.workspace import WorkspaceError, explained
from lorenz.model import home_exchange
from lorenz.model.jobs import CheckSpec, HostJobSpec, WorkspaceJobSpec, WrapUpSpec
from lorenz.model.repos import without_credentials
from lorenz.model.settings import WorkerSettings
from lorenz.model.uplink import FRESH_MS, Assignment, LeaseTerms, SkillFile
from lorenz.model.workspaces import CheckoutSpec, WorkspaceLocation

STOP_MS = 15_000  # To cancel the turn, and to end the bridge and what it left.
HOOK_KILL_MS = 5000
LAST_EXCHANGE_MS = 60_000  # To commit and bundle the work. Sending it has no limit, since the daemon renews the lease.
MAX_SKILL_BYTES = 32 << 20


def terms_for(spec: HostJobSpec) -> LeaseTerms:
    stop_ms = STOP_MS + (LAST_EXCHANGE_MS if spec.checkout else 0)
    if isinstance(spec, WorkspaceJobSpec):  # It takes no orders, so it waits only for its hook and the home repository.
        return LeaseTerms(
            spec.hooks.timeout_ms + (home_exchange.PATIENCE_MS if spec.checkout else 0) + FRESH_MS, stop_ms
        )
    hooks = spec.workflow.hooks
    after_run_ms = hooks.timeout_ms + HOOK_KILL_MS if "after_run" in hooks.scripts else 0
    return LeaseTerms(spec.workflow.orphan_grace_ms + FRESH_MS, stop_ms + after_run_ms)


def public_checkout(spec: HostJobSpec) -> CheckoutSpec | None:
    """As it may be stored, or sent to a worker."""
    return spec.checkout and replace(spec.checkout, source=without_credentials(spec.checkout.source))


def pack(spec: HostJobSpec) -> Assignment:
    """The job as a local one, with no credential of the tracker, forge, driver or source. Raises WorkspaceError."""
    terms = terms_for(spec)
    spec = replace(spec, location=_on_the_worker(spec.location), checkout=public_checkout(spec))
    if isinstance(spec, WorkspaceJobSpec):
        job = replace(spec, workers=WorkerSettings(), secrets=())
        job = replace(job, secrets=_held_by(job, spec.secrets))
        if isinstance(job, CheckSpec):
            return Assignment(terms, check=job)
        return Assignment(terms, wrap_up=job) if isinstance(job, WrapUpSpec) else Assignment(terms, removal=job)
    whole = spec.workflow
    tracker = replace(whole.tracker, endpoint=None, api_key=None, options={}, packs={})
    workspace = replace(whole.workspace, repo=whole.workspace.repo and without_credentials(whole.workspace.repo))
    workflow = replace(whole, source="", tracker=tracker, forge=None, workspace=workspace)
    workflow = replace(workflow, worker=WorkerSettings(), secrets=())
    workflow = replace(workflow, secrets=_held_by(workflow, whole.secrets))
    run = replace(spec, workflow=workflow, earlier=spec.earlier and _on_the_worker(spec.earlier))
    return Assignment(terms, run=run, skills=_skills(whole.skills))


def _on_the_worker(location: WorkspaceLocation) -> WorkspaceLocation:
    """An empty host means this machine. `via` stays, and tells the job that the home repository is elsewhere."""
    return replace(location, worker=replace(location.worker, host=""))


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
