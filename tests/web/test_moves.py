import pytest

from lorenz.model.issue import Issue
from lorenz.model.settings import TrackerSettings
from lorenz.web.views.moves import moved_view


@pytest.mark.parametrize(("read", "shown"), [("Closed", "Closed"), ("Todo", "Done"), (None, "Done")])
def test_the_reply_has_the_tracker_s_name_for_the_state_unless_its_read_lags_or_fails(read, shown):
    def issue(state):
        return state and Issue(id="1", identifier="T-1", title="One", state=state, state_type="unstarted")

    assert moved_view(issue("Todo"), issue(read), "Done", TrackerSettings(provider="any"))["issue"]["state"] == shown
