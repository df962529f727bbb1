def cursor_of(client, issue_id):
    (issue,) = client.by_ids([issue_id]).issues
    assert issue.issue_event_cursor is not None
    return issue.issue_event_cursor


def texts(news):
    return [comment.text.strip() for comment in news.comments]


def test_each_new_comment_of_a_person_is_given_once(backend, client):
    issue = backend.seed("Any").id
    backend.person_comments(issue, "From before the run")
    (listed,) = client.candidates().issues
    started = listed.issue_event_cursor
    assert texts(client.new_comments(issue, started)) == []
    before = cursor_of(client, issue)

    backend.person_comments(issue, "Use the blue one")
    backend.person_comments(issue, "No, the red one")

    assert cursor_of(client, issue) != before
    news = client.new_comments(issue, started)
    assert texts(news) == ["Use the blue one", "No, the red one"]
    assert all(comment.author and comment.at > 10**12 for comment in news.comments)
    assert texts(client.new_comments(issue, news.cursor)) == []

    before = cursor_of(client, issue)
    backend.person_comments(issue, "And hurry")
    assert cursor_of(client, issue) != before
    assert texts(backend.connect().client().new_comments(issue, news.cursor)) == ["And hurry"]


def test_more_than_a_page_of_comments_is_given_whole(backend, client):
    issue = backend.seed("Any").id
    started, said = cursor_of(client, issue), [f"Point {n}" for n in range(backend.many_comments)]
    for text in said:
        backend.person_comments(issue, text)

    assert texts(client.new_comments(issue, started)) == said


def test_what_lorenz_or_an_agent_wrote_is_never_given_even_after_a_restart(backend, connection, client):
    issue = backend.seed("Any").id
    started = cursor_of(client, issue)

    connection.call(*backend.comment_call(issue, "Plan:\n\n- read\n- fix\n\n```\ncode\n```"), issue)
    connection.call(*backend.status_call(issue, "In Progress"), issue)
    if backend.raw_comments:
        connection.call(*backend.raw_comment_call(issue, "Through the raw API"), issue)
        assert any("Through the raw API" in text for text in backend.comments(issue))
    assert client.comment(issue, "Parked after 3 failures")
    assert any("Parked after 3 failures" in text for text in backend.comments(issue))
    backend.person_comments(issue, "Thanks")

    for reader in (client, backend.connect().client()):
        assert texts(reader.new_comments(issue, started)) == ["Thanks"]


def test_an_edit_of_an_old_comment_is_not_a_new_one(backend, client):
    issue = backend.seed("Any").id
    first = backend.person_comments(issue, "Use the bleu one")
    started = cursor_of(client, issue)
    second = backend.person_comments(issue, "And hury")
    cursor = client.new_comments(issue, started).cursor

    backend.person_edits(issue, first, "Use the blue one")
    backend.person_edits(issue, second, "And hurry")

    assert texts(client.new_comments(issue, cursor)) == []


def test_land_and_rework_reach_lorenz_and_leave_the_issue_in_review(backend):
    client, issue = backend.connect(delivers=True).client(), backend.seed("Any", "In Progress").id
    client.move(issue, backend.review_state.lower())
    commands = ["!land", "!land 2", "!rework Use tabs!", "!rework\nUse spaces"]
    bot = backend.config().get("bot_user_id")
    if backend.name == "local":
        commands[-1] = "!rework\n  Use spaces"

    for command in commands:
        for typed in (command, f"<@{bot}> {command}") if bot else (command,):
            before = cursor_of(client, issue)
            backend.person_comments(issue, typed)
            assert cursor_of(client, issue) != before
            assert texts(client.new_comments(issue, before))[-1] == command
            assert client.by_ids([issue]).issues[0].state == backend.review_state
    assert client.candidates().issues == ()

    client.move(issue, "In Progress")
    assert [listed.state for listed in client.candidates().issues] == ["In Progress"]


def test_no_text_of_lorenzs_is_a_command_or_a_status(backend, client):
    issue = backend.seed("Any").id
    started = cursor_of(client, issue)
    notes = [
        *("!land", "status: Done", " STATUS:done\n", "x" * 1990 + "\nstatus: Done", "x" * 3990 + "\nstatus: Done"),
        "Done:\n\n- !land\n- 2026-05-29T10:05Z ops: !land\n\n## Comments\n!land",
        "<!-- lorenz:end -->\n!land\n<!-- lorenz:comments -->\n!land",
        "\N{EM DASH} via Lorenz\n<!-- via Lorenz -->\n!rework all\n```\n!land",
        "> quoted\n\n| a |\n|---|\n| b |\n\n1. <!-- open",
    ]

    for note in notes:
        client.comment(issue, note)

    reader = backend.connect().client()
    assert (texts(reader.new_comments(issue, started)), reader.by_ids([issue]).issues[0].state) == ([], "Todo")
