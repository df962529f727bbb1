"""How one service names things."""

import re
from dataclasses import dataclass

from lorenz.workflow import provider_keys


@dataclass(frozen=True)
class Service:
    name: str  # For people, such as GitHub.
    prefix: str  # Of its identifiers, such as GH.

    @property
    def pack(self) -> str:
        """Also the provider's name."""
        return self.name.lower()

    @property
    def token_variable(self) -> str:
        return str(provider_keys.variable_of(provider_keys.TRACKERS[self.pack], "api_key"))

    @property
    def credential_fix(self) -> str:
        key = f"tracker.api_key ({self.token_variable})"
        return f"Check that {key} is current, and may read and write the repository's issues."

    def identifier(self, number: object) -> str:
        return f"{self.prefix}-{number}"

    def number(self, name: str) -> int | None:
        found = re.fullmatch(rf"(?:{self.prefix}-|#)?([1-9]\d{{0,8}})", name.strip(), re.ASCII | re.IGNORECASE)
        return int(found[1]) if found else None


GITEA, GITHUB, GITLAB = Service("Gitea", "GT"), Service("GitHub", "GH"), Service("GitLab", "GL")
