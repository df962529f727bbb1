import os
import subprocess

import pytest

from lorenz.hosts import changes
from lorenz.hosts.changes import mark_baseline, read_changes, root_of
from lorenz.hosts.local import LocalHost
from lorenz.model.patch import CUT, parse_patch
from lorenz.model.patch_limit import MAX_PATCH_BYTES


class Project:
    def __init__(self, top):
        self.top, self.root = top, top / "root"
        self.workspace = self.root / "ENG-1"
        self.workspace.mkdir(parents=True)
        self.sh("git init -qb main origin; cd origin; seq 9 > a; seq 20 30 > b; echo '*.log' > .gitignore", top)
        self.upstream("true")

    def sh(self, script, cwd=None):
        done = subprocess.run(["bash", "-ec", script], cwd=cwd or self.workspace, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def upstream(self, script):
        self.sh(f"{script}; git add .; git commit -qm upstream", self.top / "origin")

    def clone(self, options="", into="."):
        self.sh(f"git clone -q {options} file://{self.top}/origin {into}")
        self.mark()

    def mark(self):
        mark_baseline(LocalHost(), str(self.root), str(self.workspace))

    def patch(self, limit=MAX_PATCH_BYTES):
        return read_changes(LocalHost(), str(self.root), str(self.workspace), limit)

    def files(self):
        return [file.path for file in parse_patch(self.patch())]


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / ".gitconfig").write_text("[user]\nname = T\nemail = t@example.com\n")
    (tmp_path / ".bash_profile").write_text("echo Welcome\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    return Project(tmp_path)


@pytest.mark.parametrize("options", ["", "--depth 1"])
def test_the_patch_rebuilds_the_work_of_every_run_and_leaves_the_index_alone(project, options):
    project.clone(options)
    project.sh("echo one >> a; git commit -qam one")
    project.mark()
    project.sh("rm b; echo s > staged; git add staged; mkdir 'é d'; echo n > 'é d/new'; ln -s a link; echo x > x.log")
    project.sh("echo 'exit 0' > tool; chmod +x tool; mkdir .lorenz; echo skill > .lorenz/s")
    before = project.sh("find .git -type f -exec cksum {} + | sort")

    assert project.files() == ["a", "b", "link", "staged", "tool", "é d/new"]
    assert project.sh("find .git -type f -exec cksum {} + | sort") == before
    (project.top / "patch").write_text(project.patch())
    project.sh("git clone -q origin copy; cd copy; git apply ../patch; test -x tool -a -L link", project.top)
    project.sh(f"diff -r -x .git -x x.log -x .lorenz . {project.top}/copy")


@pytest.mark.parametrize("pull", ["--no-rebase --no-edit", "--rebase"])
def test_upstream_work_is_left_out_and_landed_work_is_not(project, pull):
    project.clone()
    project.sh("git switch -qc work; echo mine >> a; git commit -qam mine")
    project.upstream("echo theirs >> b")
    project.sh(f"git pull -q {pull} origin main; git fetch -q")
    assert project.files() == ["a"]

    project.sh("git config receive.denyCurrentBranch ignore", project.top / "origin")
    project.sh("git push -q origin HEAD:main; git fetch -q")
    assert project.files() == ["a"]


def test_a_folder_that_is_no_repository_needs_no_process_until_it_has_files(project, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(LocalHost, "spawn", lambda *_: pytest.fail("it started a process"))
        project.mark()
        assert project.patch() == ""
    project.sh("echo words > notes; mkdir node_modules; echo x > node_modules/x")
    assert project.files() == ["notes"] and "+words" in project.patch()
    assert sorted(os.listdir(project.workspace)) == ["node_modules", "notes"]

    project.sh("git init -q; git add notes; git commit -qm first; rm -r node_modules")
    project.mark()
    assert project.files() == ["notes"]


def test_repositories_side_by_side_and_worktrees(project):
    project.sh(f"git worktree add -q {project.workspace}/web", project.top / "origin")
    project.clone(into="api")
    project.sh("echo 1 >> api/a; echo 2 >> web/b; git -C web commit -qam two; echo 3 > loose")
    assert project.files() == ["loose", "api/a", "web/b"]


def test_programs_that_the_git_config_names_do_not_run(project):
    project.clone()
    project.sh("git init -q sub; cd sub; echo 1 > f; git add f; git commit -qm f; cd ..; git add sub; git commit -qm s")
    program, ran = project.top / "program", project.top / "ran"
    program.write_text(f"#!/bin/sh\ntouch {ran}\n")
    program.chmod(0o755)
    for key in ("core.fsmonitor", "filter.x.clean", "diff.x.textconv", "diff.external"):
        project.sh(f"git config {key} {program}; git -C sub config {key} {program}")
    project.sh(f"cp {program} .git/hooks/post-index-change; echo '* filter=x diff=x' > .gitattributes")
    project.sh("echo 1 >> a; echo 2 > sub/f")

    assert project.files() == [".gitattributes", "a", "sub"]
    assert not ran.exists()
    project.sh("git status")
    assert ran.exists()


def test_a_large_patch_lists_every_file_and_leaves_out_the_largest(project):
    project.clone()
    project.sh("seq 250000 > data; seq 900000 > 1.lock; seq 800000 > 2.lock; echo 10 >> a; truncate -s 40M z")
    patch = project.patch()

    assert [(file.path, file.added, file.is_left_out, file.is_binary) for file in parse_patch(patch)] == [
        ("1.lock", 900000, True, False),
        ("2.lock", 800000, False, False),
        ("a", 1, False, False),
        ("data", 250000, False, False),
        ("z", 0, False, True),
    ]
    assert len(patch) <= MAX_PATCH_BYTES and not patch.endswith(CUT)


def test_more_files_than_the_patch_can_name_cut_it_short(project):
    project.mark()
    project.sh("touch $(seq 1000 2999)")
    patch = project.patch(limit=1000)
    assert patch.endswith(CUT) and 900 < len(patch.removesuffix(CUT)) <= 1000


def test_a_workspace_that_hangs_git_or_is_gone_is_an_error(project, monkeypatch):
    project.clone()
    monkeypatch.setattr(changes, "MAX_SECONDS", 0.5)
    project.sh("rm .git/HEAD; mkfifo .git/HEAD")
    with pytest.raises(OSError, match="git did not answer"):
        project.patch()
    LocalHost().remove(str(project.workspace))
    project.mark()
    with pytest.raises(OSError, match="ENG-1"):
        project.patch()


def test_a_shared_workspace_shows_the_latest_run(project):
    project.root = project.workspace
    project.clone()
    project.sh("echo 1 >> a; git commit -qam one")
    project.mark()
    project.sh("echo 2 >> b")
    assert project.files() == ["b"]
    assert project.sh("git status --short") == " M b\n"
    assert root_of(LocalHost(), str(project.workspace)) == str(project.root)


def test_a_failure_of_git_names_its_cause(project):
    project.clone()
    project.sh("echo garbage > .git/index")
    with pytest.raises(OSError, match=r"git failed with status \d+: .*index"):
        project.patch()


def test_a_patch_whose_reading_broke_off_does_not_pass_for_whole(project, monkeypatch):
    def breaking(chunks, after_start=changes._after_start):
        yield b"".join(after_start(chunks))[:-4]
        raise ConnectionResetError("the stream broke")

    project.clone()
    project.sh("seq 100 >> a")
    monkeypatch.setattr(changes, "_after_start", breaking)
    with pytest.raises(OSError, match="the stream broke"):
        project.patch()


def test_a_baseline_that_cannot_be_recorded_is_an_error(project):
    (project.root / ".lorenz").write_text("A file is in the way.")
    with pytest.raises(NotADirectoryError):
        project.mark()
