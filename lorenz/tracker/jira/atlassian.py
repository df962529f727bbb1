"""Atlassian's own hosts. Pure."""

import re

GATEWAY = "https://api.atlassian.com/ex/jira"  # With a site's cloud id, the only address that takes a scoped token.


def is_cloud_site(url: str) -> bool:
    """Whether Atlassian runs the site. A token for any other site must not be sent to Atlassian."""
    return bool(re.match(r"https://[a-z0-9-]+\.(atlassian\.net|jira\.com)(:443)?(/|$)", url, re.IGNORECASE))
