"""GitHub's own sites have their API on the host `api.`, and an Enterprise Server has it below /api. Pure."""

from urllib.parse import urlsplit

SERVER_API = "/api/v3"


def api_of(site: str) -> str:
    host = (urlsplit(site).hostname or "").removeprefix("www.").removeprefix("ssh.")
    is_hosted = host == "github.com" or host.endswith(".ghe.com")
    return f"https://api.{host}" if is_hosted else site.rstrip("/") + SERVER_API


def site_of(endpoint: str) -> str:
    if endpoint.endswith(SERVER_API):
        return endpoint.removesuffix(SERVER_API)
    is_hosted = (host := urlsplit(endpoint).hostname or "") == "api.github.com" or host.endswith(".ghe.com")
    return endpoint.replace("://api.", "://", 1) if is_hosted else endpoint


def graphql_of(endpoint: str) -> str:
    return (endpoint.removesuffix("/v3") if endpoint.endswith(SERVER_API) else endpoint) + "/graphql"
