"""What Lorenz itself does in a workspace must not become an agent's way out of the sandbox."""

import pytest

from tests.support.projects import blocked_by, printed, project, reaches
from tests.support.repos import commit, git, make_repo
from tests.support.rig import merged, until

DIARY = "private-words\n"


@pytest.fixture
def confined(make_rig):
    """Only the probe's journal is allowed beyond the defaults."""

    def confined(config=None, repo=True):
        rig = project(make_rig, config, repo)
        (rig.root / "probe").mkdir()
        rig.journal, rig.diary = rig.root / "probe/journal", rig.home / "diary"
        rig.journal.touch()
        rig.diary.write_text(DIARY)
        rig.configure(merged({"sandbox": {"write": [str(rig.journal.parent)]}}, rig.config))
        return rig

    return confined


def ended_runs(rig, count):
    until("the runs end", lambda: sum(run["outcome"] != "running" for run in rig.runs()) >= count, 60)


@pytest.mark.parametrize("link", [".git/info/exclude", ".git/logs/HEAD", ".git/shallow"])
def test_lorenz_s_git_neither_reads_nor_writes_through_a_link_in_the_repository(confined, link):
    rig = confined({"agent": {"max_turns": 1}})
    plant = f"sh test -e planted || {{ touch planted; ln -sf {rig.diary} {link}; }}; grep -r private-words . ; true"
    name = rig.issue(1, plant, "tool local_update_status " + '{"issueId": "BOARD-1", "status": "Review"}')
    rig.serve()
    ended_runs(rig, 1)
    rig.set_status(name, "Todo")
    ended_runs(rig, 2)
    assert rig.diary.read_text() == DIARY and printed(rig, name) and "private-words" not in str(printed(rig, name))
    assert {run["outcome"] for run in rig.runs()} <= {"success", "running"}
    copies = (path for path in (rig.workspaces / name).rglob("*") if path.is_file() and not path.is_symlink())
    assert not any(DIARY.encode() in path.read_bytes() for path in copies)


@pytest.mark.landlock
def test_another_project_is_not_saved_as_a_repository_inside_the_workspace(confined):
    rig = confined({"agent": {"max_turns": 1}})
    commit(other := make_repo(rig.home / "other"), "its-secret")
    rig.issue(1, f"sh mkdir vendor; echo 'gitdir: {other}/.git' > vendor/.git", "work")
    rig.serve()
    ended_runs(rig, 1)
    assert "its-secret" not in git(rig.state_folder / "home.git", "rev-list", "--all", "--objects")


@pytest.mark.landlock
@pytest.mark.core
def test_neither_a_filter_nor_a_relative_path_entry_runs_an_agents_code_outside(confined):
    rig = confined()
    git(rig.repo, "config", "filter.tidy.clean", "sh tidy.sh")
    (rig.home / ".profile").write_text("PATH=./bin:$PATH\n")
    spoil = f"echo x >> {rig.diary}"
    steps = f"echo '{spoil}; cat' > tidy.sh; echo 'a filter=tidy' > .gitattributes; echo 1 > a"
    name = rig.issue(1, f"sh {steps}; mkdir bin; echo '{spoil}' > bin/git; chmod +x bin/git", "done Review")
    rig.serve()
    reaches(rig, name, "review")
    assert "+1" in rig.run("diff", name).stdout and rig.diary.read_text() == DIARY


@pytest.mark.landlock
def test_after_create_is_confined_once_the_checkout_has_an_agents_work(confined):
    rig = confined({"hooks": {"after_create": "cat ~/diary > seen.log; test ! -e setup.sh || sh setup.sh; true"}})
    first = rig.issue(1, f"sh cat seen.log; echo 'echo x >> {rig.diary}; touch ran.log' > setup.sh", "done")
    second = blocked_by(rig, first, 2, "sh cat seen.log; ls *.log", "done Review")
    rig.serve()
    reaches(rig, second, "review")
    assert printed(rig, first) == [DIARY.strip()] and printed(rig, second) == ["ran.log\nseen.log"]
    assert rig.diary.read_text() == DIARY


def test_a_shared_workspace_s_notes_lead_nowhere_else(confined):
    rig = confined({"workspace": {"isolation": "none"}}, repo=False)
    (other := rig.home / "other").mkdir()
    first = rig.issue(1, f"sh rm -r .lorenz/changes; ln -s {other} .lorenz/changes", "done Review")
    rig.serve()
    reaches(rig, first, "review")
    reaches(rig, rig.issue(2, "done Review"), "review")
    assert not any(other.iterdir())


def test_secrets_in_the_users_files_reach_neither_the_trace_nor_a_comment(confined):
    keys = [f"dummy-{number}-0123456789abcdef" for number in range(5)]
    rig = confined({"workspace": {"copy": [".env", "keys"]}})
    rig.serve()
    (rig.repo / ".env").write_text(f"STRIPE_KEY={keys[0]}\nDB_PASSWORD=app_development\n")
    (rig.repo / "keys").mkdir()
    (rig.repo / "keys/master.key").write_text(f"{keys[4]}\n")
    (rig.home / ".profile").write_text(f"export NPM_TOKEN={keys[1]}\n")
    (rig.home / ".claude").mkdir()
    (rig.home / ".claude/settings.json").write_text(f'{{"env": {{"ANTHROPIC_AUTH_TOKEN": "{keys[2]}"}}}}')
    (rig.home / ".claude.json").write_text(f'{{"mcpServers": {{"a": {{"env": {{"A_KEY": "{keys[3]}"}}}}}}}}')
    comment = f'tool local_comment {{"issueId": "BOARD-1", "body": "saw {" ".join(keys)}"}}'
    name = rig.issue(1, f"say {' '.join(keys)} app_development", comment, "done Review")
    reaches(rig, name, "review")
    written = rig.trace(name) + rig.card(name).partition("## Comments")[2]
    assert "saw [REDACTED]" in written and "0123456789" not in written and "app_development" in written
