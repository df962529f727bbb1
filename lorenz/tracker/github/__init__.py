"""GitHub Issues."""

from lorenz.tracker.github.options import GitHubProvider
from lorenz.tracker.github.tools import GitHubPack

provider = GitHubProvider()
pack = GitHubPack()
