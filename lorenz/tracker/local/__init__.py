"""The local board: Markdown cards in a folder."""

from lorenz.tracker.local.client import LocalProvider
from lorenz.tracker.local.tools import LocalPack

provider = LocalProvider()
pack = LocalPack()
