"""Linear, over its GraphQL API."""

from lorenz.tracker.linear.setup import LinearPack, LinearProvider

provider = LinearProvider()
pack = LinearPack()
