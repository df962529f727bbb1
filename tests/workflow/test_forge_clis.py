import pytest

PROMPT = "Open it with `gh pr create`."


def test_the_forges_tokens_are_withheld_in_a_workflow_that_uses_no_forge(load):
    assert {"GITHUB_TOKEN", "GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GITLAB_TOKEN", "GITEA_TOKEN"} <= {
        *load().credential_env
    }


@pytest.mark.parametrize(
    ("front", "prompt", "variable"),
    [
        ("", PROMPT, "GITHUB_TOKEN"),
        ("", "Use the gh CLI.", "GH_TOKEN"),
        ("", "Then run glab mr create.", "GITLAB_TOKEN"),
        ("agent: {skills: [skills/lorenz-land]}", "Work.", "GH_TOKEN"),
        ("agents: {codex: {pass_env: [GITHUB_TOKEN]}}", PROMPT, "GH_TOKEN"),
    ],
)
def test_an_agent_that_is_to_run_a_program_without_its_token_gets_a_warning(load, front, prompt, variable):
    (warning,) = load(front, prompt, **{variable: "hunter2"}).warnings
    assert f"Add {variable} to agents.codex.pass_env" in warning and "hunter2" not in warning


@pytest.mark.parametrize(
    ("front", "prompt"),
    [
        ("agents: {codex: {pass_env: [GH_TOKEN]}}", PROMPT),
        ("sandbox: {read: [~/.config/gh]}", PROMPT),
        ("", "Do a thorough search of the high api. See GH-12."),
        ("", "Then run glab mr create."),
    ],
)
def test_there_is_no_warning_where_no_token_is_missed(load, front, prompt):
    assert not load(front, prompt, GH_TOKEN="hunter2").warnings
