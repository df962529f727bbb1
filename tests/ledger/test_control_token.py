import pytest

from lorenz.ledger.control_token import ControlToken, ensure_token, token_file


def test_a_token_file_that_cannot_be_read_keeps_no_token_valid_and_is_reported(tmp_path, capfd):
    first = ensure_token(tmp_path)
    token = ControlToken(tmp_path, first)
    token_file(tmp_path).unlink()
    token_file(tmp_path).symlink_to(token_file(tmp_path))  # Not even root can read it.

    assert first not in (token.current(), token.current())
    assert capfd.readouterr().err.count("the control token can't be read") == 1
    with pytest.raises(OSError, match="control-token"):
        ensure_token(tmp_path)
    assert ensure_token(tmp_path, rotate=True) == token.current()
