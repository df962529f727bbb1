from lorenz.session.acp.desk import spelt_out


def test_nothing_in_a_command_is_hidden_from_whoever_approves_it():
    assert spelt_out("ls \x1b[;w\nrm é\u202e\r") == "ls \\x1b[;w ⏎ rm é\\u202e"
