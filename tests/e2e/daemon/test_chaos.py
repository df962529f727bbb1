import pytest

from tests.support.chaos import LOSSES, Chaos

pytestmark = pytest.mark.slow


@pytest.mark.linux
@pytest.mark.timeout(400)
def test_a_short_storm_of_kills_loses_nothing(make_rig):
    report = Chaos(make_rig(), seed=1, lasting_freezes=False).run(kills=30)
    assert {loss: report[loss] for loss in LOSSES} == dict.fromkeys(LOSSES, 0), report
