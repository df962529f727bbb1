"""Whether approved work could land, and its issue be finished."""

from collections.abc import Iterator

from lorenz.cli.doctor import forge
from lorenz.cli.doctor.check import Check, Status
from lorenz.git.source import Source
from lorenz.hosts.workspace import WorkspaceError
from lorenz.model.settings import DeliverySettings, Workflow
from lorenz.sdk import TrackerClient
from lorenz.tracker.connection import Connection, describe


def checks(workflow: Workflow, live: bool) -> Iterator[Check]:
    if workflow.delivery and workflow.workspace.repo:
        if workflow.forge:
            yield forge.offline(workflow.forge)
        else:
            yield from _base(Source(workflow.workspace.repo), workflow.workspace.base, live)
        yield _moves(workflow, workflow.delivery)


def _base(source: Source, named: str | None, live: bool) -> Iterator[Check]:
    if source.is_url and not live:
        yield Check("ok", "delivery_base", f"Landing pushes to {source.name}. `--live` looks for the branch there.")
        return
    try:
        listing = source.listing()
        name = source.find_base(named, listing).name
    except WorkspaceError as error:
        if source.is_url:  # For a folder, `workspace_repo` has said so.
            yield Check("error", "delivery_base", str(error))
        return
    ref = f"refs/heads/{name}"
    is_remote_branch = not source.is_url and named not in (None, "HEAD", name, ref)
    if name and ref in listing.refs and not is_remote_branch:
        follows = "" if named or source.is_url else ", or whichever branch is checked out then; workspace.base fixes it"
        yield Check("ok", "delivery_base", f"Work lands on {name} in {source.name}{follows}.")
        return
    status: Status = "error" if named else "warning"  # A detached HEAD may be gone by then.
    fault = f"The base, {named or 'HEAD'}, is no branch of {source.name}, so nothing can land on it."
    yield Check(status, "delivery_base", f"{fault} Set workspace.base to one of its own branches.")


def _moves(workflow: Workflow, delivery: DeliverySettings) -> Check:
    tracker, states = workflow.tracker.provider, f"{delivery.review_state} and {delivery.done_state}"
    try:
        client = Connection(workflow.tracker).client()
    except Exception as error:  # A provider may be anyone's code.
        return Check("error", "delivery_tracker", describe(error))
    if getattr(client.move, "__func__", None) is TrackerClient.move:
        fault = f"The {tracker} tracker's plug-in has no `move`, so Lorenz can't put issues in {states}."
        return Check("error", "delivery_tracker", f"{fault} Add that to the plug-in, or remove `delivery`.")
    return Check("ok", "delivery_tracker", f"The {tracker} tracker can move issues. Lorenz uses {states}.")
