from tests.support.rig import until


def test_cards_move_on_save_alone_in_the_order_of_their_blockers(make_rig):
    rig = make_rig({"polling": {"interval_ms": 3_600_000}})
    rig.board.rmdir()
    rig.serve()
    until("the board is watched", lambda: "tracker_watch_started" in rig.event_log())

    rig.board.mkdir()
    rig.save(rig.board / "BOARD-3.md", "---\nstatus: Todo\nlabels: [oops\n---\n")
    second = (
        "\ufeff---\r\nStatus: Todo # mine\r\nblocked_by: [BOARD-1]\r\n---\r\n"
        "# Second\r\n\r\n@probe id BOARD-2\r\n@probe done\r\n"
    )
    rig.save(rig.board / "BOARD-2.md", second)
    until("the bad card is named", lambda: "BOARD-3.md:3" in rig.event_log())
    rig.issue(1, 'tool local_comment {"issueId": "BOARD-1", "body": "on it"}', "done")

    until("the blocked card is done", lambda: "Status: Done" in rig.card("BOARD-2"), 60)
    assert (rig.board / "BOARD-2.md").read_bytes() == second.replace("Todo", "Done").encode()
    assert rig.is_done("BOARD-1") and "agent: on it" in rig.card("BOARD-1")
    calls = until("all three calls are recorded", lambda: len(rig.events("tool")) >= 3 and rig.events("tool"))
    assert calls[0]["name"] == "local_comment"  # The blocked card had a head start, and still waited.
