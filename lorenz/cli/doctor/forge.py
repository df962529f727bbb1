"""Whether work could go to the forge as pull requests. Nothing there is changed."""

import ipaddress
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from lorenz.cli.doctor.check import Check
from lorenz.forges.checked import CheckedForge
from lorenz.git.command import Git, as_lorenz
from lorenz.git.mirror import remote_of
from lorenz.git.source import LISTING_SECONDS, Source
from lorenz.hosts.workspace import WorkspaceError
from lorenz.model.settings import ForgeSettings
from lorenz.sdk import ForgeError
from lorenz.tracker.connection import describe

CREDENTIAL_FIX = "Check forge.endpoint, forge.repo and the credential."


def offline(settings: ForgeSettings) -> Check:
    place = f"Pull requests go to {settings.repo}, through {settings.endpoint} ({settings.provider})."
    address = urlsplit(settings.endpoint)
    if address.scheme == "http" and not _is_this_machine(address.hostname or ""):
        return Check("warning", "forge", f"{place} The credential travels unencrypted. Use https in forge.endpoint.")
    return Check("ok", "forge", place)


def _is_this_machine(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def live(settings: ForgeSettings, base: str | None) -> tuple[list[Check], Source | None]:
    """Also returns the forge's repository, if a workspace can start from it."""
    try:
        forge = CheckedForge(settings)
        remote = remote_of(forge)
        found, branch = _base(remote, base)
        checks = [Check(each.status, f"live_forge_{each.id}", each.message) for each in forge.check(branch)]
    except Exception as error:  # A provider may be anyone's code.
        return [Check("error", "live_forge", str(error) if isinstance(error, ForgeError) else describe(error))], None
    checks.append(found)
    # Gitea accepts a dry run from an account that may only read, so "ok" would contradict an error above.
    if all(check.status != "error" for check in checks):
        checks.append(dry_push(remote))
    return checks, remote if branch else None


def _base(remote: Source, named: str | None) -> tuple[Check, str | None]:
    try:
        remote.read_ahead()
        listing = remote.listing()
    except WorkspaceError as error:
        cause = error.__context__ or error  # Without the advice on workspace.repo.
        return Check("error", "live_forge_base", f"git can't read {remote.name}: {cause} {CREDENTIAL_FIX}"), None
    branch = remote.find_base(named, listing).name if "HEAD" in listing.refs else None
    if branch and f"refs/heads/{branch}" in listing.refs:
        return Check("ok", "live_forge_base", f"Pull requests target {branch} in {remote.name}."), branch
    fault = f"{remote.name} has no branch {named}" if named else f"{remote.name} has no default branch"
    return Check("error", "live_forge_base", f"{fault}. Push it there, or correct workspace.base."), None


def dry_push(remote: Source) -> Check:
    """A dry run signs in as a push does, and stops before it sends anything."""
    with tempfile.TemporaryDirectory(prefix="lorenz-doctor-") as folder:
        git = Git(Path(folder), seconds=LISTING_SECONDS).using(**as_lorenz("0"))
        try:
            is_sha256 = len(remote.listing().refs["HEAD"]) == 64
            git("init", "--bare", f"--object-format={'sha256' if is_sha256 else 'sha1'}")
            commit = git("commit-tree", "--no-gpg-sign", "-m", "doctor", git("mktree"))
            refspec = f"{commit}:refs/heads/lorenz/doctor-{secrets.token_hex(4)}"
            remote.logged_in(git)("push", "--dry-run", "--no-signed", "--", remote.name, refspec)
        except WorkspaceError as error:
            fix = "Give the credential, and its account, write access to the repository."
            return Check("error", "live_forge_push", f"git may not push to {remote.name}: {error} {fix}")
    return Check("ok", "live_forge_push", "A dry run of a push was accepted. It tries no branch rule or server hook.")
