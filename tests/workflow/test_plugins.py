import pytest

from lorenz.sdk import OptionError, Tool, ToolPack
from lorenz.workflow import plugins


class Pack(ToolPack):
    option_keys = ("api_key",)
    skills = ("/packs/skill",)

    def configure(self, options, tracker, environ):
        if "api_key" in options:
            raise ExceptionGroup("", [OptionError("api_key", f"{options['api_key']} is refused"), KeyError("bug")])
        return options

    def tools(self, options, tracker, client):
        return [Tool("search", "", {}, dict)]


@pytest.fixture(autouse=True)
def any_pack_is_installed(monkeypatch):
    monkeypatch.setattr(plugins, "tool_pack", lambda name: Pack())


def test_a_packs_skills_follow_the_agents(load):
    assert load("tools: {one: }\nagent: {skills: [own]}").skills == ("/project/own", "/packs/skill")


def test_two_packs_may_not_share_a_tool_name(refused):
    expected = 'tool name collision: search is declared by both the "one" and "two" packs'
    assert str(refused("tools: {one: {}, two: {}}")).startswith(expected)


def test_a_packs_complaints_and_bugs_are_located_and_show_no_secret(refused):
    error = refused("tools:\n  one:\n    apiKey: $KEY", KEY="hunter2")
    assert [problem[:2] for problem in error.problems] == [
        ("checking the options failed: KeyError: 'bug'", 3),
        ("[REDACTED] is refused", 4),
    ]


def test_any_pack_takes_the_scope_all_and_no_scope_that_it_would_not_keep_to(load, refused, monkeypatch):
    monkeypatch.setattr(Pack, "configure", lambda *_: {})

    assert load("tools: {one: {scope: All}}").tracker.packs["one"] == {"scope": "all"}
    assert load("tools: {one: {}}").tracker.packs["one"] == {}
    for scope in ("issue", "$UNSET"):
        assert "tools.one.scope can only be all" in str(refused(f"tools: {{one: {{scope: {scope}}}}}"))
