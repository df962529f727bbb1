from contextlib import ExitStack

import pytest

from tests.support.agents import published
from tests.support.agents.card import CARD, TITLE
from tests.support.repos import make_repo
from tests.support.rig import merged
from tests.support.scripted_model import ScriptedModel


@pytest.fixture
def start(make_rig):
    """Returns a rig that is ready to serve. Its model follows `rig.scripts`."""
    with ExitStack() as stack:

        def start(family, config=None, user="root"):
            rig, agents = make_rig(), {family: {"bridge_command": published.command(family)}}
            rig.scripts = {}
            rig.model = stack.enter_context(ScriptedModel(rig.scripts))
            rig.env = published.environment(family, rig.home, rig.model.url)
            rig.repo = make_repo(rig.root / "app")
            rig.run_as(user)
            base = {"agent": {"kind": family}, "agents": agents, "workspace": {"repo": "app"}, "sandbox": None}
            rig.configure(merged(base, config or {}))
            rig.issue(1, title=TITLE)
            stack.callback(lambda: print(rig.trace(CARD)[-8000:]))
            return rig

        yield start
