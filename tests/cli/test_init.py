"""`lorenz init` in repositories as people have them."""

import json
import shutil

import pytest
from msgspec.structs import replace

from lorenz.cli.doctor import guardrails
from lorenz.workflow.load import load_workflow
from tests.support.first_use import commit_files
from tests.support.repos import commit, git, make_repo


def only_on_path(rig, *names):
    """Programs that would leave a mark if anything ran them."""
    folder = rig.root / "bin"
    folder.mkdir()
    for name in names:
        (folder / name).write_text(f"#!/bin/sh\n: > {rig.root}/ran\n")
        (folder / name).chmod(0o755)
    (folder / "bash").symlink_to(shutil.which("bash"))
    rig.env["PATH"] = str(folder)


@pytest.mark.parametrize(
    ("installed", "chosen", "must_install"),
    [(["claude", "codex-acp"], "codex", False), (["codex"], "codex", True), ([], "claude", True)],
)
@pytest.mark.landlock
def test_init_picks_an_agent_without_running_it(quick_rig, installed, chosen, must_install):
    rig = quick_rig()
    only_on_path(rig, *installed)
    original = rig.workflow.read_text()
    assert rig.run("init").returncode == 1
    assert rig.workflow.read_text() == original

    ran = rig.run("init", "--force")
    assert f"  kind: {chosen} " in rig.workflow.read_text()
    assert ("npm install -g" in ran.stdout) == must_install
    report = json.loads(rig.run("doctor", "--json", "--port", "0").stdout)
    faults = {check["id"] for check in report["checks"] if check["status"] != "ok"}
    assert faults <= ({f"agent_bridge_{chosen}"} if must_install else set())
    assert not (rig.root / "ran").exists()


@pytest.mark.parametrize(
    ("commands", "options", "base", "said"),
    [
        (["switch -c feature"], [], "main", "though feature is checked out"),
        (["switch -c feature"], ["--base", "feature"], "feature", "you named it"),
        (["switch -c next", "symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/next"], [], "next", "origin's"),
        (["branch -m stable", "switch --detach"], [], "stable", "the only branch, though HEAD is detached"),
        (["update-ref -d HEAD"], [], "main", "main has no commit yet"),
        (["branch -m one", "branch two", "switch --detach"], [], None, "Name one with --base"),
        ([], ["--base", "origin/main"], None, "landing needs a local branch"),
    ],
)
def test_init_says_which_base_it_chose_and_why(quick_rig, commands, options, base, said):
    rig = quick_rig()
    project = make_repo(rig.home / "app")
    for command in commands:
        git(project, *command.split())
    ran, workflow = rig.run("init", *options, str(project)), project / "WORKFLOW.md"
    assert said in ran.stdout + ran.stderr and ran.returncode == (0 if base else 1)
    assert f'  base: "{base}" ' in workflow.read_text() if base else not workflow.exists()


def test_the_hooks_fit_what_the_base_has_and_not_the_working_tree(quick_rig):
    rig = quick_rig()
    project = make_repo(rig.home / "app")
    commit_files(project, {"web app/package.json": NODE["package.json"]})
    git(project, "switch", "-c", "rewrite")
    commit_files(project, {"Cargo.toml": ""})
    (project / "web app/package-lock.json").write_text("{}")

    assert rig.run("init", str(project / "web app/WORKFLOW.md")).returncode == 0

    workflow = load_workflow(project / "web app/WORKFLOW.md", environ=rig.env)
    assert workflow.delivery.approval == "person"
    assert workflow.hooks.scripts["after_create"].strip().endswith("cd './web app'\nnpm install --no-package-lock")
    assert workflow.hooks.scripts["verify"].strip() == "set -e\ncd './web app'\nCI=true npm run test"


NODE = {"package.json": '{"scripts": {"test": "echo testing && vitest"}}'}


def add_to(rig, workflow):
    return rig.run("add", "Any", "--workflow", str(workflow)).stdout.strip()


def test_git_neither_lists_nor_cleans_the_board_that_init_makes(quick_rig):
    rig = quick_rig()
    project = make_repo(rig.home / "app")
    board, workflow = project / ".git/lorenz-board", project / "WORKFLOW.md"

    said = rig.run("init", str(project)).stdout
    assert f"files in {board}." in said and "Commit WORKFLOW.md" in said and "can delete the cards" not in said
    assert add_to(rig, workflow) == "BOARD-1"
    assert git(project, "status", "--porcelain", "--ignored") == "?? WORKFLOW.md"

    git(project, "clean", "-ffdx")
    assert rig.run("init", str(project)).returncode == 0
    assert add_to(rig, workflow) == "BOARD-2" and (board / "BOARD-1.md").exists()


def test_a_moved_project_keeps_its_board_and_a_copy_has_its_own(quick_rig):
    rig = quick_rig()
    project = make_repo(rig.home / "app $1")
    assert rig.run("init", str(project / "api/WORKFLOW.md")).returncode == 0
    assert add_to(rig, project / "api/WORKFLOW.md") == "BOARD-1"

    copy, moved = shutil.copytree(project, rig.home / "copy"), project.rename(rig.home / "moved")

    assert [add_to(rig, folder / "api/WORKFLOW.md") for folder in (moved, copy)] == ["BOARD-2", "BOARD-2"]


def test_each_workflow_of_a_repository_and_each_worktree_gets_its_own_board(quick_rig):
    rig = quick_rig()
    project = make_repo(rig.home / "app")
    git(project, "worktree", "add", "../other")

    for name in ("WORKFLOW.md", "api/WORKFLOW.md", "NIGHTLY.md", "../other/WORKFLOW.md"):
        assert rig.run("init", str(project / name)).returncode == 0
        assert add_to(rig, project / name) == "BOARD-1"


def test_init_keeps_the_board_that_a_project_has(quick_rig):
    rig = quick_rig({"trackers": {"board": {"id_prefix": "JOB-"}}})
    assert add_to(rig, rig.workflow) == "JOB-1"
    assert rig.run("init", "--force").returncode == 0
    assert add_to(rig, rig.workflow) == "JOB-2" and (rig.board / "JOB-2.md").exists()

    project = make_repo(rig.home / "app")
    (project / ".lorenz/local").mkdir(parents=True)
    said = rig.run("init", str(project)).stdout
    assert f"files in {project}/.lorenz/local." in said and "can delete the cards" in said


def test_init_refuses_a_repository_that_cannot_work_and_says_why(quick_rig):
    rig = quick_rig()
    project = make_repo(rig.home / "app")
    (project / ".gitattributes").write_text("*.bin filter=lfs\n")
    git(project, "add", ".gitattributes")
    commit(project, "more")
    git(project, "config", "filter.lfs.clean", "git-lfs clean -- %f")
    only_on_path(rig)

    def refusal():
        ran = rig.run("init", str(project))
        assert ran.returncode == 1 and not (project / "WORKFLOW.md").exists()
        return ran.stderr

    assert "git is not on PATH" in refusal()
    (rig.root / "bin/git").symlink_to(shutil.which("git"))
    assert "git-lfs is not on PATH" in refusal()
    (project / ".git/config").write_text("[oops")
    assert "bad config line" in refusal()


def test_init_makes_a_board_that_no_switch_of_branch_can_set_back(make_rig):
    rig = make_rig()
    repo = make_repo(rig.root / "app")
    rig.workflow = repo / "WORKFLOW.md"
    assert rig.run("init", "--agent", "codex", str(repo)).returncode == 0
    assert (repo / ".git/lorenz-board").is_dir()  # Or `doctor --live`, the next step, warns.
    assert rig.run("add", "Answer", "--workflow", str(rig.workflow)).stdout == "BOARD-1\n"
    assert git(repo, "status", "--porcelain") == "?? WORKFLOW.md"


@pytest.mark.parametrize(("agent", "reports_cost"), [("opencode", True), ("goose", True), ("codex", False)])
def test_init_caps_the_dollars_of_an_agent_that_reports_them(quick_rig, agent, reports_cost):
    rig = quick_rig()
    rig.run("init", "--force", "--agent", agent)
    workflow = load_workflow(rig.workflow, environ=rig.env)
    assert (workflow.budget.issue_usd, workflow.budget.daily_usd) == ((10, 50) if reports_cost else (0, 0))

    capped = replace(workflow, budget=replace(workflow.budget, daily_usd=5))
    checks = {check.id for check in guardrails.checks(capped, {agent: workflow.base.agents[agent]})}
    assert (f"budget_cost_{agent}" in checks) != reports_cost
