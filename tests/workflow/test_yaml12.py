import pytest

from lorenz.workflow.yaml12 import YamlError, compose, to_python


def test_scalars_follow_yaml_1_2():
    text = "[yes, on, 12:30, 2026-01-01, 010, 0x10, 1e3, 1_000, ~, True, '5', {<<: a}]"
    expected = ["yes", "on", "12:30", "2026-01-01", 10, 16, 1000.0, "1_000", None, True, "5", {"<<": "a"}]
    assert to_python(compose(text)) == expected
    assert compose("# Only a comment\n") is None


@pytest.mark.parametrize(
    ("text", "cause", "line"),
    [
        ("[" * 100_000, "nesting", 1),
        ("- " * 70, "nesting is deeper than 64 levels", 1),
        ("".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9 if n else 'x'}]\n" for n in range(12)), "counting aliases", 6),
        ("a: &a [*a]", "no earlier anchor", 1),
        ("a: 'open\nb: 2\nc: 3\n", "quoted scalar", 1),
        ("a: é\nb: \x01", "control characters", 2),
    ],
    ids=["deep flow", "deep block", "expanding", "cyclic", "unclosed", "control"],
)
def test_a_refusal_names_the_line(text, cause, line):
    with pytest.raises(YamlError, match=cause) as caught:
        compose(text)
    assert caught.value.line == line
