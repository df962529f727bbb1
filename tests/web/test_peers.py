import asyncio
from types import SimpleNamespace

import pytest

from actors.wire import Letter
from lorenz.model.task_status import status_of
from lorenz.web.peers import Peers
from tests.support.records import snapshot, task_record


@pytest.mark.parametrize(("tasks", "pause"), [(0, 2), (100, 2), (500, 10), (5000, 20)])
def test_followers_of_the_state_pause_for_longer_with_more_tasks(tasks, pause):
    answer = snapshot(tasks=(status_of(task_record()),) * tasks)
    peers = Peers(SimpleNamespace(send=lambda to, _, ref: peers.receive(Letter(to, ref, answer))))
    asyncio.run(peers.snapshot())

    assert peers.pause_seconds(2) == pause
