"""Where below a site's address its API is. Trackers and forges check their endpoints against these."""

GITEA_API_PATH = "/api/v1"
GITLAB_API_PATH = "/api/v4"


def site_of(endpoint: str | None, api_path: str) -> str:
    return (endpoint or "").rstrip("/").removesuffix(api_path)
