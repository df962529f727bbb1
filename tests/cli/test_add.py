def test_add_writes_a_card_or_says_why_not(quick_rig):
    rig = quick_rig({"tracker": {"active_states": ["Ready"]}})
    assert rig.run("add", "Fix", "the", "typo").stdout == "BOARD-1\n"
    assert rig.card("BOARD-1") == "---\nstatus: Ready\n---\n\n# Fix the typo\n"

    ran = rig.run("add", "Later", "--priority", "2", "--label", "ui", "--blocked-by", "1", "--status", "Backlog")
    assert all(part in rig.card("BOARD-2") for part in ("priority: 2", "- ui", "BOARD-1", "status: Backlog"))
    assert "No agent takes it while it is Backlog" in ran.stderr

    for arguments in (["x", "--blocked-by", "9"], ["x", "--priority", "5"], [" "]):
        assert rig.run("add", *arguments).returncode == 1
    assert len(list(rig.board.glob("*.md"))) == 2
