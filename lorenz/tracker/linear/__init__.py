"""Linear, over its GraphQL API."""

from lorenz.tracker.linear.setup import LinearProvider
from lorenz.tracker.linear.tools import LinearPack

provider = LinearProvider()
pack = LinearPack()
