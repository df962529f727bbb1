from lorenz.ledger.control_token import ControlToken, ensure_token, token_file


def test_a_lost_token_file_brings_no_older_token_back(tmp_path):
    first = ensure_token(tmp_path)
    token = ControlToken(tmp_path, first)
    second = ensure_token(tmp_path, rotate=True)
    assert token.current() == second != first

    token_file(tmp_path).write_text("\n")

    assert token.current() == second and set(token.to_mask()) == {first, second}
    assert ensure_token(tmp_path) not in ("", first, second)


def test_there_is_no_token_for_a_workflow_that_is_not_there(make_rig):
    rig = make_rig()
    refused = rig.run("token", "--workflow", "nope.md")
    assert refused.returncode == 1 and "missing_workflow_file" in refused.stderr and not any(rig.home.iterdir())
