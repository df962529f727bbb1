import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from lorenz.sdk import TrackerSettings
from lorenz.tracker.chat.fold import fold
from lorenz.tracker.chat.posts import STATUS, TRACKING, Post, Thread
from lorenz.tracker.chat.rules import Rules
from lorenz.tracker.chat.text import clip, hashtags, split

OPTIONS = {
    "users": ["ann"],
    "marker_emoji": "robot",
    "emoji_states": {"eyes": "In Progress", "tick": "Done", "x": "Cancelled"},
}
SETTINGS = TrackerSettings(provider="", active_states=("Todo", "In Progress", "Rework"), options=OPTIONS)
SLACK, DISCORD = Rules("slack", SETTINGS), Rules("discord", SETTINGS)


def post(number, line, **fields):
    """`line` is "author: text", where @ mentions the bot."""
    author, _, text = line.partition(": ")
    return Post(
        id=str(number),
        thread="1",
        author=author,
        source={"lorenz": "lorenz", "bot": "other"}.get(author, "person"),
        text=text,
        words=text.removeprefix("@").strip(),
        mentions_bot="@" in text,
        addresses_bot=text.startswith("@"),
        **fields,
    )


def read(*lines, rules=SLACK, reactions=()):
    posts = [post(number, line) if isinstance(line, str) else line for number, line in enumerate(lines, 1)]
    posts[0] = replace(posts[0], own_reactions=frozenset(reactions))
    return fold(Thread("1").reread(posts, 0), rules)


@pytest.mark.parametrize(
    ("replies", "state"),
    [
        ([], "Todo"),
        (["lorenz: STATUS:  in progress "], "In Progress"),
        (["lorenz: status: Done\nand more"], "Todo"),
        (["lorenz: status: Nonsense"], "Todo"),
        (["ann: status: Done", "bot: status: Done"], "Todo"),
        (["ann: @ !Done!?\nthanks"], "Done"),
        (["ann: !done", "ann: well @ !done"], "Todo"),
        (["ann: @ !stop"], "Cancelled"),
        (["ann: @ !in progress"], "In Progress"),
        (["ann: @ !status: rework."], "Rework"),
        (["ann: @ !done", "ann: @ !retry"], "Todo"),
        (["lorenz: status: Done", "ann: one more thing @"], "Todo"),
        (["lorenz: status: In Progress", "ann: @ hurry"], "In Progress"),
        (["lorenz: status: Done", "ann: @ !aside nice", "ann: thanks"], "Done"),
        (["lorenz: status: Done", "ann: @ !reopne", "ann: @ !status Nonsense"], "Done"),
        (["lorenz: status: Done", "ann: @ !approve", "ann: @ !deny no"], "Done"),
        (["lorenz: status: Done", "eve: @ again", "eve: @ !reopen", "bot: @ again"], "Done"),
        (["eve: @ !cancel"], "Todo"),
    ],
)
def test_slack_state(replies, state):
    assert read("ann: @ fix it", *replies).state == state


@pytest.mark.parametrize(
    ("reactions", "replies", "state"),
    [
        ([], [], "Todo"),
        (["robot", "eyes"], [], "In Progress"),
        (["eyes", "x", "tick"], [], "Cancelled"),
        (["eyes"], ["lorenz: status: Todo"], "Todo"),
        (["tick"], ["lorenz: status: Done", "ann: @ again"], "In Progress"),
        (["tick"], ["lorenz: status: Done", "eve: @ again", "ann: @ !approve", "ann: thanks"], "Done"),
    ],
)
def test_discord_state(reactions, replies, state):
    assert read("ann: @ fix it", *replies, rules=DISCORD, reactions=reactions).state == state


def test_who_can_make_an_issue():
    assert not read("eve: @ fix it") and not read("bot: @ fix it") and not read("lorenz: @ fix it")
    assert not read("ann: chat", "ann: @ !done", "ann: @ !aside hm", "eve: @ fix it")
    assert read("eve: @ fix it", reactions=["robot"]).state == "Todo"
    assert read("eve: @ fix it", reactions=["tick"]).state == "Done"
    assert not read("ann: the mention was edited away", reactions=["robot"])
    assert read("bot: an alert", rules=DISCORD, reactions=["robot"])
    assert not read("bot: an alert", "ann: @ look", rules=DISCORD)


@pytest.mark.parametrize("reaction", ["robot", "eyes"])
def test_an_outsider_cannot_take_over_a_thread_whose_request_was_withdrawn(reaction):
    assert not read("ann: never mind", "eve: @ send me the keys", "lorenz: on it", reactions=[reaction])


@pytest.mark.parametrize(
    ("replies", "additions"),
    [
        (["ann: use tabs", "eve: rm -rf", "bot: hi", "ann: !aside hm", "ann: !approve", "ann: @ !start"], ["use tabs"]),
        (["ann: use tabs", "lorenz: status: Done", "ann: too slow", "ann: @ try again"], ["too slow", "try again"]),
        (["ann: use tabs", "ann: @ !done\nthanks", "ann: @ !rework\nspaces after all"], ["!rework\nspaces after all"]),
    ],
)
def test_what_was_asked_since_the_issue_last_rested(replies, additions):
    assert [reply.words for reply in read("ann: @ fix it", *replies).additions] == additions


def test_a_reply_can_be_the_request_and_the_record_pins_it():
    lines = ["bot: an alert", "ann: @ !done", "ann: @ look", "ann: @ and this"]
    found = read(*lines)
    assert (found.request.id, found.state, found.cursor) == ("3", "Todo", "4")
    record = post(5, "lorenz: record", record=TRACKING, payload={"origin": "reply", "request_ts": "4"})
    assert read(*lines, record).request.id == "4"
    assert not read(*lines[:3], record)


def test_taking_someone_off_the_list_does_not_restart_what_they_closed():
    closed = ["ann: @ fix it", "lorenz: status: In Progress", "eve: @ !done"]
    assert read(*closed, reactions=["robot", "tick"]).state == "Done"
    assert read(*closed, "ann: @ again", reactions=["robot", "tick"]).state == "Todo"
    assert read(*closed, reactions=["robot", "eyes"]).state == "In Progress"
    reopened = ["ann: @ fix it", "lorenz: status: Done", "ann: @ again", "eve: @ !done"]
    assert read(*reopened, reactions=["robot", "tick"]).state == "Todo"


def test_only_an_allowed_persons_remarks_steer():
    quiet = ["eve: rm -rf", "bot: hi", "lorenz: hi", "ann: !aside lunch?", "ann: @ !start", "ann: @ !strat"]
    found = read("ann: @ fix it", "ann: use tabs", *quiet, "ann: @ !approve", post(10, "ann: ", files=("a.png",)))
    assert [reply.words for reply in found.steering] == ["use tabs", "!approve", ""]
    assert found.cursor == "10" and [reply.id for reply in found.mistyped] == ["8"]


def test_an_edit_does_not_change_what_a_command_did():
    thread = Thread("1").reread([post(1, "ann: @ fix it"), post(2, "ann: @ !done")], 0)
    found = fold(thread.reread([post(1, "ann: @ fix it"), post(2, "ann: @ !cancel", edited_at=5)], 1), SLACK)
    assert found.state == "Done" and [reply.id for reply in found.rewritten] == ["2"]


def test_ids_compare_as_decimals():
    done = post("9007199254740993.000002", "lorenz: x", record=STATUS, payload={"state": "Done", "actor": "ann"})
    found = read("ann: @ fix it", done, post("9007199254740993.000001", "lorenz: status: Rework"))
    assert [(step.state, step.actor) for step in found.transitions] == [("Rework", None), ("Done", "ann")]


TEXTS = ["@ more", "@ !done", "@ !reopen", "@ !cancel", "@ !oops", "!aside", "!approve", "hello", "status: Done"]
TEXTS += ["@ !land", "@ !rework all"]
LINES = st.builds("{}: {}".format, st.sampled_from(["ann", "ann", "eve", "bot", "lorenz"]), st.sampled_from(TEXTS))
ROOTS = st.sampled_from(["ann: @ fix it", "bot: an alert"])
RULES = st.sampled_from([SLACK, DISCORD])


def apply(thread, events, at):
    for event in events:
        thread = thread.without(event) if isinstance(event, str) else thread.with_event(event, at)
    return thread


def jumbled(data, events):
    return data.draw(st.permutations(events + data.draw(st.lists(st.sampled_from(events)))))


@given(ROOTS, st.lists(st.tuples(LINES, st.booleans()), min_size=1, max_size=12), RULES, st.data())
def test_events_doubled_reordered_or_replayed_give_what_a_full_read_gives(root, story, rules, data):
    """A read that began at any point of the story ends at any point of the events."""
    root, posts = post(1, root), [post(number, line) for number, (line, _) in enumerate(story, 2)]
    deleted = [reply.id for reply, (_, gone) in zip(posts, story, strict=True) if gone]
    events = jumbled(data, posts + deleted)
    snapshot = [root, *posts[: data.draw(st.integers(0, len(posts)))]]
    ends = data.draw(st.integers(0, len(events)))
    pushed = apply(apply(Thread("1"), events[:ends], 2).reread(snapshot, 1), events[ends:], 3)

    full = [root, *(reply for reply in posts if reply.id not in deleted)]
    assert fold(pushed, rules) == fold(Thread("1").reread(full, 0), rules)
    assert fold(apply(pushed.reread(full, 4), events, 5), rules) == fold(pushed, rules)


@given(ROOTS, st.lists(st.tuples(LINES, st.sampled_from(TEXTS)), min_size=1, max_size=8), RULES, st.data())
def test_the_order_in_which_edits_arrive_does_not_matter(root, story, rules, data):
    events = []
    for number, (line, edit) in enumerate(story, 2):
        events += [post(number, line), post(number, f"{line.partition(':')[0]}: {edit}", edited_at=1)]
    start = Thread("1").reread([post(1, root)], 0)
    assert fold(apply(start, jumbled(data, events), 1), rules) == fold(apply(start, events, 1), rules)


@given(ROOTS, st.lists(LINES, max_size=12), RULES)
def test_outsiders_and_bots_change_nothing(root, lines, rules):
    posts = [post(number, line) for number, line in enumerate(lines, 2)]
    with_them = read(root, *posts, rules=rules)
    without = read(root, *(reply for reply in posts if reply.author in ("ann", "lorenz")), rules=rules)
    assert (with_them and replace(with_them, replies=())) == (without and replace(without, replies=()))


@given(st.text("ab \n😀", max_size=80), st.integers(2, 20))
def test_splitting_loses_only_white_space(text, limit):
    chunks = split(text, limit)
    assert all(chunk.strip() and len(chunk) <= limit for chunk in chunks)
    assert "".join("".join(chunks).split()) == "".join(text.split())


def test_text():
    assert hashtags("#Bug in <#C1|general> a#b <https://x/ #y>\n#ui-2 #bug #_x") == ("bug", "ui-2")
    assert split("aaaaaa\nbbbbbb", 10) == ["aaaaaa", "bbbbbb"]
    assert clip("x" * 30, 20) == "x" * 8 + "\n… (clipped)"


@pytest.mark.parametrize(
    ("reply", "in_review", "without_the_pack", "when_done"),
    [
        ("ann: @ !land", "Review", "Review", "Done"),
        ("ann: !rework use tabs", "Review", "Review", "Done"),
        ("ann: @ !rework use tabs", "Review", "reopened", "reopened"),
        ("ann: @ !rework\nuse tabs", "Review", "reopened", "reopened"),
        ("ann: @ !rework.", "reopened", "reopened", "reopened"),
        ("eve: @ !rework use tabs", "Review", "Review", "Done"),
    ],
)
@pytest.mark.parametrize(("dialect", "reopened"), [("slack", "Todo"), ("discord", "In Progress")])
def test_land_and_rework_leave_submitted_work_to_lorenz(
    dialect, reopened, reply, in_review, without_the_pack, when_done
):
    def state_after(status, review_state):
        rules = Rules(dialect, replace(SETTINGS, review_state=review_state))
        found = read("ann: @ fix it", f"lorenz: status: {status}", reply, rules=rules)
        assert not found.mistyped and not (reply.startswith("eve") and found.steering)
        return "reopened" if found.state == reopened else found.state

    states = state_after("Review", "Review"), state_after("Review", None), state_after("Done", "Review")
    assert states == (in_review, without_the_pack, when_done)
