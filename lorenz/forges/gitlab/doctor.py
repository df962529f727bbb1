"""What `lorenz doctor --live` tries on GitLab. It changes nothing."""

from functools import cache

from lorenz.forges.gitlab.polling import Poller
from lorenz.forges.gitlab.records import Branch, Project, User, parse
from lorenz.model.json_values import dig
from lorenz.remote.checks import run_checks
from lorenz.remote.gitlab import DEVELOPER, Api
from lorenz.remote.http import segment
from lorenz.sdk import Finding, ForgeError

MAINTAINER = 40
_MERGE_METHODS = {"merge": "a merge commit", "rebase_merge": "a merge commit after a rebase", "ff": "a fast-forward"}


def findings(api: Api, base: str | None, expect_checks: bool) -> list[Finding]:
    user = cache(lambda: parse(api.request("GET", "user").data, User))
    project = cache(lambda: parse(api.get("").data, Project))

    def credential() -> str:
        name = user().username
        # Only access tokens can tell their scopes; an OAuth token is refused here.
        scopes = dig(api.request("GET", "personal_access_tokens/self", accept=(400, 401, 403, 404)).data, "scopes")
        if isinstance(scopes, list) and "api" not in scopes and "granular" not in scopes:
            raise ForgeError(f"the token of {name} lacks the scope api, so it can't write. Make one that has it.")
        return f"signed in as {name}"

    def pull_requests() -> str:
        if project().archived:
            raise ForgeError(f"{api.project} is archived, so nothing can be pushed to it. Unarchive it.")
        if project().merge_requests_access_level == "disabled":
            raise ForgeError(f"{api.project} has merge requests turned off. Turn them on in Settings > General.")
        if api.access_level(user().id) < DEVELOPER:
            cause = f"{user().username} may not push to {api.project} or open a merge request there"
            raise ForgeError(f"{cause}. Give the account the Developer role or a higher one.")
        Poller(api, lambda number: None).poll([1])  # A proxy may let REST through and not GraphQL.
        return f"may push to {api.project} and open merge requests"

    def checks() -> Finding | str:
        parse(api.get("pipelines", per_page=1).data, list[object])
        if expect_checks and project().builds_access_level == "disabled":
            cause = f"{api.project} has CI/CD turned off, so its only checks are statuses from CI outside GitLab"
            return Finding("checks", "warning", f"{cause}. If it has none, set forge.expect_checks to false.")
        return "may read pipelines"

    def merge() -> Finding | str:
        name = base or project().default_branch
        reply = api.get(f"repository/branches/{segment(name)}", accept=(404,)) if name else None
        if not reply or reply.status == 404:
            raise ForgeError(f"{api.project} has no branch {name or 'at all'}. Push it, or name another as the base.")
        branch = parse(reply.data, Branch)
        is_open_to_developers = not branch.protected or branch.developers_can_merge
        if not (branch.can_push or is_open_to_developers or api.access_level(user().id) >= MAINTAINER):
            cause = f"{name} is protected, and developers such as {user().username} may not merge into it"
            return Finding("merge", "warning", f"{cause}. Allow the account to merge there, or have a person merge.")
        return f"merges into {name} {how_it_merges(project())}"

    return run_checks(credential=credential, pull_requests=pull_requests, checks=checks, merge=merge)


def how_it_merges(project: Project) -> str:
    """Describes the project's own merge settings, which apply whatever `delivery.method` says."""
    train = " on a merge train" if project.merge_trains_enabled else ""
    squash = f", and {project.squash_option} squashes" if project.squash_option in ("always", "never") else ""
    return f"by {_MERGE_METHODS.get(project.merge_method, project.merge_method)}{train}{squash}"
