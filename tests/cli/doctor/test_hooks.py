import subprocess
from pathlib import Path

import pytest
import yaml

from lorenz.cli.doctor import hooks
from lorenz.workflow.load import parse_workflow
from tests.support.repos import git, make_repo


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    repo = make_repo(tmp_path_factory.mktemp("hooks") / "shop")
    (repo / "bin").mkdir()
    (repo / "tools").symlink_to("bin")
    for name, mode in {"bin/setup": 0o755, "bin/plain": 0o644, "package.json": 0o644}.items():
        (repo / name).write_text("#!/bin/sh\n")
        (repo / name).chmod(mode)
    git(repo, "add", ".")
    git(repo, "commit", "-m", "scripts")
    for name in ("bin/new.sh", "made.log"):
        (repo / name).write_text("#!/bin/sh\n")
    return repo


@pytest.fixture
def examine(shop, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    monkeypatch.setattr(hooks, "find_program", lambda program: None if program == "absent" else program)

    def examine(scripts, **workspace):
        scripts = {"after_create": scripts} if isinstance(scripts, str) else scripts
        front = yaml.safe_dump({"hooks": scripts, "workspace": {"root": "/nowhere/workspaces", **workspace}})
        workflow = parse_workflow(Path(shop, "WORKFLOW.md"), source=f"---\n{front}---\nWork.", environ={})
        return "\n".join(f"{check.status} {check.id} {check.message}" for check in hooks.checks(workflow))

    return examine


@pytest.mark.parametrize(
    ("script", "in_a_checkout", "cause"),
    [
        ("git clone --depth 1 {shop} .", True, "already made a checkout"),
        ("set -eu\n# Fetch.\ngit pull --rebase\necho done", False, "`git pull` needs a repository"),
        ("bin/setup", False, "which is empty. Write {shop}/bin/setup"),
        ("echo {{{{ issue.title }}}} && ./bin/new.sh 2>&1", True, "needs ./bin/new.sh, which HEAD of {shop} does not"),
        ("X=1 bash \\\n  'bin/new.sh'", True, "needs bin/new.sh"),
        ("cp .env.example .env", False, "needs .env.example"),
        ("cd web && true", True, "needs web"),
        ("bin/plain", True, "git add --chmod=+x bin/plain"),
        ("if true; then echo", False, "bash cannot read it"),
    ],
)
def test_a_hook_that_is_called_an_error_does_fail(examine, shop, tmp_path, script, in_a_checkout, cause):
    script = script.format(shop=shop)
    report = examine(script, **({"repo": str(shop)} if in_a_checkout else {}))
    assert report.startswith(f"error hook_after_create hooks.after_create ({shop}/WORKFLOW.md:")
    assert cause.format(shop=shop) in report

    git(tmp_path, "clone", str(shop), "new") if in_a_checkout else (tmp_path / "new").mkdir()
    assert subprocess.run(["bash", "-c", script], cwd=tmp_path / "new", capture_output=True).returncode


@pytest.mark.parametrize(
    ("scripts", "in_a_checkout", "start", "cause"),
    [
        ({"before_run": "npm ci --silent"}, False, "error hook_before_run", "a new workspace is empty"),
        ("set -e\nprintf 'a\\n' >> .git/info/exclude\nabsent sync", True, "warning hook_after_create", "no program"),
        ("npm ci", True, "error hook_after_create", "needs package-lock.json"),
        ("git pull\necho pulled", False, "warning hook_after_create", "needs a repository"),
        ("git clone url . && cd web && absent install", False, "warning hook_after_create", "no program absent"),
        ("npm install && bin/new.sh", True, "warning hook_after_create", "commit it"),
        ({"after_create": "npm install", "verify": "absent -q"}, True, "warning hook_verify", "no program absent"),
        ({"verify": "sh bin/new.sh"}, True, "warning hook_verify", "commit it"),
        ({"notify": "echo 'open"}, False, "error hook_notify", "bash cannot read it"),
    ],
)
def test_a_fault_is_an_error_only_if_the_hook_must_fail(examine, shop, scripts, in_a_checkout, start, cause):
    report = examine(scripts, **({"repo": str(shop)} if in_a_checkout else {}))
    assert report.startswith(start) and cause in report and "\n" not in report


@pytest.mark.parametrize(
    "scripts",
    [
        "git clone url . && npm ci && ./scripts/setup.sh",
        {"after_create": "git clone url .", "before_run": "git pull", "verify": "./check.sh"},
        {"after_create": "if true; then git clone url .; fi", "before_run": "git pull"},
        {"after_create": "npm install -g absent", "before_run": "absent"},
        {"after_run": "git status", "notify": "./notify.sh"},
        "git pull || true",
        "git pull && echo ok || echo no",
        "[ -d .git ] && git pull",
        "command -v absent && absent",
        "absent() { :; }; absent",
        "export PATH=~/bin:$PATH\nabsent",
        ". ~/.nvm/nvm.sh && absent",
        "echo '{}' > package.json && npm install",
        "cat <<EOF\ngit pull\nEOF",
        "echo 'a; git pull' \"b && npm ci\" # ; absent",
        "npm ci --prefix /srv/app",
        "git -C /srv/app pull",
        "$TOOLS/setup",
        "sh .lorenz/skills/a/run.sh",
        "shopt -s extglob\nrm -f !(a)",
    ],
)
def test_no_alarm_in_an_empty_workspace(examine, scripts):
    assert examine(scripts).startswith("ok hooks")


@pytest.mark.parametrize(
    ("scripts", "settings"),
    [
        ("./bin/setup", {}),
        ("tools/setup", {}),
        ("sh bin/plain", {}),
        ("cp package.json copy.json", {}),
        ("git clone url vendor/lib", {}),
        ("git pull && npm install", {}),
        ("bin/new.sh", {"copy": ["bin/*.sh"]}),
        ("cp -r ~/shop/bin . && bin/new.sh", {}),
        ({"verify": "./made.log"}, {}),
        ({"verify": "./the-agent-writes-this"}, {}),
        ("bin/new.sh", {"repo": "https://git.example/shop"}),
    ],
)
def test_no_alarm_in_a_checkout(examine, shop, scripts, settings):
    assert examine(scripts, **{"repo": str(shop), **settings}).startswith("ok hooks")
