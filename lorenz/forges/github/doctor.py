"""What `lorenz doctor --live` tries."""

from base64 import b64encode
from collections.abc import Sequence

from lorenz.forges.github import policy
from lorenz.forges.github.api import ForgeApi, expecting_complete_replies
from lorenz.forges.github.ci import Ci
from lorenz.model.json_values import dig
from lorenz.remote.checks import run_checks
from lorenz.remote.errors import excerpt
from lorenz.remote.http import HttpClient, segment
from lorenz.sdk import Finding, ForgeError


class Doctor:
    def __init__(self, api: ForgeApi, base: str | None) -> None:
        self._api, self._base = api, base or ""

    def findings(self) -> Sequence[Finding]:
        return run_checks(
            credential=self._credential, push=self._push, pull_requests=self._pull_requests, checks=self._checks
        )

    @expecting_complete_replies()
    def _credential(self) -> str:
        api = self._api
        found = api.repository("isArchived defaultBranchRef { name }")
        self._base = self._base or dig(found, "defaultBranchRef", "name")
        if found["isArchived"] or not self._base:
            raise ForgeError(f"{api.repo} is archived or empty, so it takes no pull request. Check forge.repo.")
        return f"the GitHub App is installed on {api.repo}" if api.tokens else f"the token may read {api.repo}"

    @expecting_complete_replies()
    def _push(self) -> str:
        # The API reports the account's role, and a token may have less. This is the request that starts a push.
        api, access = self._api, self._api.git_access()
        login = b64encode(f"{access.user}:{access.password}".encode()).decode()
        git = HttpClient("github git", access.url, {"Authorization": f"Basic {login}", "Accept": "*/*"})
        reply = git.request("GET", "info/refs?service=git-receive-pack", accept=(401, 403, 404), expect_json=False)
        if reply.status != 200:
            said = excerpt(api.redact(git.redact(reply.text)).strip().rstrip("."), 200)
            raise ForgeError(f"Lorenz may not push to {api.repo}: {said}. {api.credential_fix}")
        if b"service=git-receive-pack" not in reply.content[:100]:
            raise ForgeError(f"{access.url} does not answer as git does. Check forge.endpoint, and any proxy.")
        return "Lorenz may push"

    @expecting_complete_replies()
    def _pull_requests(self) -> str:
        # Nothing lists a fine-grained token's permissions. GitHub checks them before it finds this request invalid.
        reply = self._api.send("POST", "pulls", {"head": self._base, "base": self._base}, accept=(403, 404, 422))
        if reply.status != 422:
            raise ForgeError(f"Lorenz may not open a pull request on {self._api.repo}. {self._api.credential_fix}")
        return "Lorenz may open pull requests"

    @expecting_complete_replies()
    def _checks(self) -> Finding | str:
        api = self._api
        branch = api.get(f"branches/{segment(self._base)}", accept=(404,))
        if branch.status == 404:
            raise ForgeError(f"{api.repo} has no branch {self._base} for work to land on. Push it there.")
        commit = branch.data["commit"]["sha"]
        routes = {"Commit statuses": f"commits/{segment(commit)}/status", "Actions": "actions/runs"}
        if lacking := [permission for permission, path in routes.items() if not api.may_read(path)]:
            raise ForgeError(f"Lorenz may not read the {' or '.join(lacking)} of {api.repo}. {api.credential_fix}")
        _, has_every_check = Ci(api).results([commit])
        required = ", ".join(sorted(policy.required_checks(api, self._base))) or "none"
        if has_every_check:
            return f"Lorenz may read checks. Required on {self._base}: {required}"
        return Finding(
            "checks",
            "warning",
            "the credential may not read check runs, so Lorenz sees only GitHub Actions and commit statuses. "
            "If another App runs your checks, use a classic token, or a GitHub App that may read Checks.",
        )
