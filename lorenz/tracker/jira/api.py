"""Signing in to Jira's REST API."""

from base64 import b64encode

from lorenz.model.json_values import first_text
from lorenz.remote.errors import RemoteError
from lorenz.remote.http import HttpClient, Reply, segment
from lorenz.remote.limiter import Refusal
from lorenz.sdk import TrackerSettings
from lorenz.tracker.jira import atlassian

CLOUD_FIX = "Check that tracker.api_key is a current API token of tracker.email, and that the account may do this."
SCOPES_FIX = f"{CLOUD_FIX} A scoped token needs read:jira-work, write:jira-work and read:jira-user."
OTHER_HOST_FIX = (
    f"{CLOUD_FIX} For a scoped token, set tracker.cloud_id. For Jira Data Center, set tracker.deployment: data_center."
)
DATA_CENTER_FIX = (
    "Check that tracker.api_key is a current personal access token, and that the account may do this. "
    "For Jira Cloud, set tracker.email."
)


class JiraHttp(HttpClient):
    def refusal(self, reply: Reply) -> Refusal | None:
        # Jira serves a request with a bad token as an anonymous one: status 200, and no issues.
        reason = reply.headers.get("X-Seraph-LoginReason", "")
        if "AUTHENTICATED_FAILED" in reason or "AUTHENTICATION_DENIED" in reason:
            raise RemoteError(f"jira api status 401: the sign-in failed ({reason}). {self.credential_fix}", 401)
        if reply.status < 500 and reply.headers.get("X-AUSERNAME") == "anonymous":  # Data Center's way to say it.
            raise RemoteError(f"jira api status 401: the sign-in failed. {self.credential_fix}", 401)
        return super().refusal(reply)


def basic(email: str, token: str) -> str:
    return "Basic " + b64encode(f"{email}:{token.strip()}".encode()).decode()


def data_center_api(settings: TrackerSettings) -> HttpClient:
    headers = {"Authorization": f"Bearer {(settings.api_key or '').strip()}"}
    return JiraHttp("jira", f"{settings.options['base_url']}/rest/api/2", headers, DATA_CENTER_FIX)


def cloud_api(settings: TrackerSettings) -> HttpClient:
    """The client of a Cloud site.

    It may block: a token does not show whether it has scopes, so a site that Atlassian runs is asked.
    """
    site = settings.options["base_url"]
    headers = {"Authorization": basic(settings.options["email"], settings.api_key or "")}

    def at(root: str, fix: str) -> HttpClient:
        return JiraHttp("jira", f"{root}/rest/api/3", headers, fix)

    if cloud_id := settings.options["cloud_id"]:
        return at(f"{atlassian.GATEWAY}/{segment(cloud_id)}", SCOPES_FIX)
    if not atlassian.is_cloud_site(site):
        return at(site, OTHER_HOST_FIX)
    api = at(site, CLOUD_FIX)
    try:
        api.request("GET", "myself")
    except RemoteError as error:
        if error.status != 401 or not (cloud_id := _cloud_id(site)):
            raise
        api = at(f"{atlassian.GATEWAY}/{segment(cloud_id)}", SCOPES_FIX)
        api.request("GET", "myself")  # So that the site is tried again, if the gateway refuses too.
    return api


def _cloud_id(site: str) -> str | None:
    reply = HttpClient("jira", site, {}).request("GET", "_edge/tenant_info", accept=(401, 403, 404), expect_json=False)
    return first_text(reply.data, "cloudId")
