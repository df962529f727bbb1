import json
import os
import shutil
import sys

import pytest

from lorenz.cli.detection.files import Files
from lorenz.cli.detection.toolchains import hooks_for
from lorenz.workflow.load import load_workflow
from tests.support.repos import commit, git, make_repo
from tests.support.rig import PROBE, until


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


def commit_files(project, files):
    for name, text in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    git(project, "add", "--", *files)
    git(project, "commit", "-m", "more")


def use_the_probe(rig):
    rig.journal = rig.root / "probe/journal"  # So that the home folder stays out of the sandbox.
    rig.journal.parent.mkdir()
    probe = f"agents: {{codex: {{bridge_command: {os.path.realpath(sys.executable)} -SI {PROBE} {rig.journal}}}}}\n"
    probe += f"sandbox: {{write: [{rig.journal.parent}], read: [{sys.base_prefix}]}}\n"
    rig.workflow.write_text(rig.workflow.read_text().replace("\nagent:\n", f"\n{probe}agent:\n"))


def wait_for_review(rig):
    until(
        "it waits for review",
        lambda: [row["phase"] for row in rig.http("/api/v1/tasks")[1]["issues"]] == ["review"],
        90,
    )


UNITTEST = "import unittest\nclass Test(unittest.TestCase):\n    def test_it(self):\n        import app\n"


@pytest.mark.slow
def test_after_init_a_card_lands_tested_and_without_what_the_tests_left(quick_rig):
    rig = quick_rig()
    rig.env["PATH"] = f"{sys.base_prefix}/bin:{rig.env['PATH']}"
    project = make_repo(rig.home / "Zoë's app: #1")
    app = "import os, sys\nassert os.path.samefile(sys.prefix, '.venv') and open('.env').read() == 'A=1'\n"
    commit_files(project, {".gitignore": ".env\n", "app.py": app, "tests/test_app.py": UNITTEST})
    (project / ".env").write_text("A=1")
    rig.workflow = project / "WORKFLOW.md"
    workflow = ("--workflow", str(rig.workflow))
    assert rig.run("init", "--agent", "codex", str(project)).returncode == 0
    use_the_probe(rig)
    steps = (
        "id BOARD-1",
        "commit python3 -m compileall app.py; echo 42 > answer",
        'tool lorenz_submit {"summary": "42"}',
    )
    assert rig.run("add", "Answer", "--body", "".join(f"@probe {step}\n" for step in steps), *workflow).returncode == 0

    rig.serve("--port", str(rig.port))
    wait_for_review(rig)
    assert not (project / "answer").exists()
    commit(project, "meanwhile")  # So the merge needs a check of its own, for which the set-up runs in the sandbox.
    ran = rig.run("land", "--all", *workflow)

    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert git(project, "show", "--name-only", "--format=") == "answer"
    assert git(project, "status", "--porcelain") == "?? WORKFLOW.md"


def test_outside_a_repository_an_agent_can_submit(quick_rig):
    rig = quick_rig()
    assert rig.run("init", "--force", "--agent", "codex").returncode == 0
    use_the_probe(rig)
    rig.run("add", "Answer", "--body", '@probe id BOARD-1\n@probe tool lorenz_submit {"summary": "It is 42."}')
    rig.serve("--port", str(rig.port))
    wait_for_review(rig)
    until("the summary is on the card", lambda: rig.card("BOARD-1").count("It is 42.") == 2)
    assert "status: Review" in rig.card("BOARD-1")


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
PLACEHOLDER = {"package.json": json.dumps({"scripts": {"test": 'echo "Error: no test specified" && exit 1'}})}
PYTEST = {"tests/test_app.py": "def test_it(): pass"}
EXTRAS = "[project.optional-dependencies]\ndev = []\ntests = []\n"


@pytest.mark.parametrize(
    ("files", "install", "tests"),
    [
        (PYTEST | {"pyproject.toml": EXTRAS}, "pip install -q -e '.[tests]' pytest", "python -m pytest"),
        (PYTEST | {"pyproject.toml": "[project]\n[dependency-groups]\ndev = []"}, "-e . --group dev pytest", "pytest"),
        (
            PYTEST | {"pyproject.toml": "[tool.ruff]", "requirements/dev.txt": ""},
            "-q -r requirements/dev.txt pytest",
            "pytest",
        ),
        (PYTEST | {"setup.py": "", "setup.cfg": "[options.extras_require]\ntest = a"}, "'.[test]' pytest", "pytest"),
        (
            PYTEST | {"pyproject.toml": EXTRAS, "uv.lock": ""},
            "--frozen --extra tests",
            "--with pytest python -m pytest",
        ),
        (PYTEST | {"pyproject.toml": "", "poetry.lock": 'name = "pytest"'}, "install --no-interaction", "pytest"),
        ({"setup.py": "", "tests/__init__.py": "", "tests/test_app.py": UNITTEST}, "-e .", "python -m unittest"),
        ({"setup.py": "", "tests/unit/test_a.py": UNITTEST, "tests/test_b.py": UNITTEST}, "-e . pytest", "pytest"),
        ({"pyproject.toml": "[oops"}, "-e .", None),
        (NODE | {"pnpm-lock.yaml": ""}, "pnpm install --frozen-lockfile", "pnpm run test"),
        (NODE | {"yarn.lock": "__metadata:"}, "yarn install --immutable", "yarn run test"),
        (PLACEHOLDER | {"package-lock.json": ""}, "npm ci", None),
        (PLACEHOLDER | {"bun.lock": "", "a.test.ts": ""}, "bun install --frozen-lockfile", "bun test"),
        (PLACEHOLDER | PYTEST | {"go.mod": ""}, "go mod download", "go test ./..."),
        ({"go.mod": "", "Makefile": "test := 1\ncheck: all"}, "go mod download", "make check"),
    ],
)
def test_the_hooks_use_the_project_s_own_tools(files, install, tests):
    hooks = hooks_for(Files(files, files.get))
    assert hooks.set_up[-1].endswith(install)
    assert hooks.tests[-1].endswith(tests) if tests else not hooks.tests


@pytest.mark.parametrize("is_committed", [True, False])
def test_a_kind_of_file_that_the_project_commits_is_no_leftover(is_committed):
    files = {"Cargo.toml": ""} | ({"Cargo.lock": ""} if is_committed else {})
    (exclude,) = hooks_for(Files(files, files.get)).set_up
    assert "/target/" in exclude and ("Cargo.lock" in exclude) != is_committed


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
