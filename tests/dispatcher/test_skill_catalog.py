import pytest

from lorenz.dispatcher.skill_catalog import catalog


@pytest.fixture
def skills(tmp_path):
    texts = {
        "review": "\ufeff---\r\nname: review\r\ndescription: >\r\n  Look twice\r\n  before a hand-off.\r\n---\r\nBody",
        "plain": "No front matter.",
        "broken": "---\ndescription: [\n---\n",
    }
    for name, text in texts.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "SKILL.md").write_bytes(text.encode())
    (tmp_path / "scripts").mkdir()
    return [str(tmp_path / name) for name in (*texts, "scripts")]


def test_an_agent_that_finds_no_skill_by_itself_is_told_of_each(skills):
    assert catalog(skills, None).splitlines()[1:] == [
        "- `.lorenz/skills/review/SKILL.md`: Look twice before a hand-off.",
        "- `.lorenz/skills/plain/SKILL.md`",
        "- `.lorenz/skills/broken/SKILL.md`",
    ]


def test_one_that_does_is_told_only_of_those_that_it_would_pass_over(skills):
    assert catalog(skills[:1], "codex") == ""
    assert catalog(skills[:2], "codex").splitlines()[1:] == ["- `.lorenz/skills/plain/SKILL.md`"]


def test_opencode_is_told_of_a_skill_that_it_would_pass_over_for_want_of_a_name(tmp_path):
    (tmp_path / "SKILL.md").write_text("---\ndescription: Sweep.\n---\n")
    assert "Sweep." in catalog([str(tmp_path)], "opencode") and not catalog([str(tmp_path)], "copilot")
