"""A feed names the issues that changed, since no poll lists those that are not active."""

from lorenz.model.messages import TrackerChanged
from lorenz.tracker.feed import Feed
from tests.support.rig import until
from tests.support.trackers.discord.backend import DiscordBackend
from tests.support.trackers.local.backend import Local
from tests.support.trackers.protocol import on
from tests.support.trackers.slack.backend import SlackBackend


@on(Local, SlackBackend, DiscordBackend)
def test_the_feed_names_an_inactive_issue_that_is_moved(backend, connection, client):
    issue, heard = backend.seed("Any", "Review").id, []
    feed = Feed(connection, heard.append)
    try:
        until("the feed is open", lambda: TrackerChanged() in heard)
        assert [each.state for each in client.by_ids([issue]).issues] == ["Review"]

        backend.move(issue, "Done")

        until("the issue is named", lambda: TrackerChanged((issue,)) in heard)
    finally:
        feed.stop()
