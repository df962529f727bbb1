"""A workspace from its first run to its removal."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from lorenz.git.delivering import read_patch
from lorenz.git.repository import HomeRepository
from lorenz.hosts.workspace import WorkspaceError, prepare_workspace
from lorenz.model.patch import CUT, parse_patch
from lorenz.model.runs import Ending
from lorenz.model.traces import TraceFolder
from lorenz.model.workspaces import Change
from lorenz.web.views import changes
from lorenz.workflow.redaction import Redactor
from tests.support.checkouts import BRANCH, HERE_AND_AWAY, ON_EVERY_HOST
from tests.support.repos import commit, git

pytestmark = pytest.mark.slow


@ON_EVERY_HOST
@pytest.mark.core
def test_the_branch_holds_the_hand_off_and_all_else_is_saved_beside_it(project):
    project.sh("echo mine > README; echo KEY > .env; git tag v1")
    before = project.sh("git status --porcelain=v2 --branch")
    workspace = project.start(copy=(".env",))
    assert workspace.sh("git branch --format='%(refname:short)'; git describe --tags; cat .env README").split() == [
        *(BRANCH, "v1", "KEY", "README")
    ]
    assert not workspace.sh("git status --porcelain; find . -type f -links +1")
    commit(workspace.path, "committed")
    workspace.sh("echo 42 > 'new file'; echo ignored > build.log; rm README")

    handed_off = workspace.checkout.commit_all("A-1: The answer")
    assert not workspace.checkout.differs_from(handed_off) and not workspace.sh("git status --porcelain")
    kept = workspace.checkout.submit(handed_off)
    assert (kept.branch, kept.commit, kept.repository) == (BRANCH, handed_off, str(project.repo))
    assert (kept.files, kept.added, kept.removed) == (3, 2, 1)
    assert project.sh(f"git log -1 --format='%H %an %s' {BRANCH}") == f"{handed_off} Zoë A-1: The answer"
    assert project.files() == {"committed", "new file"}

    commit(workspace.path, "afterthought")
    workspace.sh("echo scribble > notes; touch .git/index.lock")
    assert workspace.checkout.differs_from(handed_off)
    patch = workspace.collect(handed_off).patch
    assert "+42" in patch and "afterthought" not in patch and "scribble" not in patch
    (kept,) = workspace.remove()
    assert kept.commit == project.sh(f"git rev-parse {BRANCH}") == handed_off and len(kept.saved) == 2
    assert "+afterthought" in project.saved() and "+scribble" in project.saved() and "KEY" not in project.saved()
    assert project.sh("git status --porcelain=v2 --branch") == before


@ON_EVERY_HOST
@pytest.mark.core
def test_the_next_run_goes_on_anywhere_with_all_that_was_there(project):
    first = project.start()
    commit(first.path, "one")
    first.sh("echo draft > draft; echo edited > README")
    collected = first.collect()
    assert project.files() == {"one"} and "+draft" in collected.patch and "+one" in collected.patch

    commit(project.repo, "later")
    second = project.start(root="elsewhere")
    assert second.sh("git status --porcelain").split("\n") == ["M README", "?? draft"]
    assert second.sh("git log -1 --format=%s origin/main") == "later"
    second.sh("rm draft; git commit -qam two; echo more > more")
    assert "later" not in second.collect().patch

    first.sh("echo stray > stray")
    assert "saved as refs/lorenz/saved/A-1/uncommitted-" in first.start()
    assert first.sh("git log -1 --format=%s; git status --porcelain").split("\n") == ["two", "?? more"]
    assert "+stray" in project.saved()


def test_a_late_delivery_replaces_nothing_and_is_saved(project):
    first, second = project.start(), project.start(root="elsewhere")
    commit(second.path, "second")
    second.hand_off()
    commit(first.path, "late")
    first.sh("echo draft > draft")
    kept = first.collect(first.sh("git rev-parse HEAD")).work
    assert "only saved" in kept.note and project.files() == {"second"}
    assert "+late" in project.saved() and "+draft" in project.saved()
    first.remove()
    assert not (project.start(root="third") / "late").exists()


def test_a_workspace_that_never_delivered_goes_on_if_no_other_did(project):
    first = project.start()
    commit(first.path, "one")
    project.start(root="elsewhere").collect()
    assert not first.start() and (first / "one").exists()


@pytest.mark.parametrize("project", ["link"], indirect=True)
def test_work_outlives_a_disposable_worker_and_only_what_is_new_travels(project):
    project.sh("head -c 300000 /dev/urandom > big; git add big; git commit -qm big")
    workspace = project.start()
    assert max(project.sizes) > 300_000 and not (workspace / ".git/objects/info/alternates").exists()
    project.sizes.clear()
    workspace.sh("echo stashed > README; git stash -q; echo draft > draft")
    commit(workspace.path, "one")
    workspace.collect()
    commit(project.repo, "later")
    workspace.start()
    assert workspace.sh("git show origin/main:later") == "later" and max(project.sizes) < 5000
    workspace.destroy()
    assert workspace.remove()[0].branch == BRANCH
    assert "+stashed" in project.saved() and "+draft" in project.saved()


def test_slots_start_together_at_the_base_and_one_that_changed_nothing_leaves_no_branch(project):
    git(project.repo, "tag", "-am", "v1", "v1")
    commit(project.repo, "later")
    with ThreadPoolExecutor(3) as threads:
        slots = list(threads.map(lambda slot: project.start(slot=slot, base="v1"), range(3)))
    for slot in slots[1:]:
        assert not (slot / "later").exists()
        commit(slot.path, f"answer-{slot.path.name}")
    assert slots[0].hand_off().branch is None
    assert [kept.branch for kept in slots[0].remove()] == [None, f"{BRANCH}-1", f"{BRANCH}-2"]
    assert project.files(f"{BRANCH}-2") == {"answer-2"}


def test_a_folder_that_came_to_hold_an_ensemble_is_saved_with_its_slots(project):
    single = project.start()
    single.sh("echo alone > alone")
    project.start(slot=1).sh("echo together > together")
    assert [len(kept.saved) for kept in single.remove()] == [1, 1]
    assert "+alone" in project.saved() and "+together" in project.saved()


CONFLICT = (
    "git switch -qc other; echo a > README; git commit -qam a; git switch -q -; echo b > README; git commit -qam b"
)


@pytest.mark.parametrize(
    ("script", "refusal"),
    [
        (f"{CONFLICT}; git merge other || true", "unresolved conflicts in README"),
        (f"{CONFLICT}; git rebase other || git add README", "A rebase is in progress"),
        ("git init -q lib; echo 1 > lib/a", "lib is a git repository of its own"),
        ("git init -q lib; (cd lib; echo 1 > a; git add a; git commit -qm a); git add -A", "lib is a git repository"),
        ("git worktree add -q side; echo 1 > side/a", "side is a git repository"),
        ("git add -f .env; git commit -qm leak", "holds a file that workspace.copy put here"),
    ],
)
@pytest.mark.core
def test_a_hand_off_that_would_lack_work_is_refused(project, script, refusal):
    project.sh("echo KEY > .env")
    workspace = project.start(copy=(".env",))
    workspace.sh(script)
    head = workspace.sh("git rev-parse HEAD")
    with pytest.raises(WorkspaceError, match=refusal):
        workspace.checkout.commit_all("Hand off")
    assert workspace.checkout.differs_from(head)


@pytest.mark.parametrize(
    "script",
    [
        "git update-index --assume-unchanged README; echo edited > README",
        "git update-index --skip-worktree README; echo edited > README",
        "git switch -q --detach; echo edited > README",
        "git switch -qc other; echo edited > README; git commit -qam other",
        "git checkout -q --orphan other; echo edited > README",
        "git update-index --split-index; echo edited > README",
        "git sparse-checkout set --no-cone README; echo edited > README",
        "git clone -q . reference; echo edited > README",
        f"{CONFLICT}; git merge other || echo edited > README; git add README",
    ],
)
def test_a_hand_off_has_the_files_as_they_are(project, script):
    workspace = project.start()
    workspace.sh(script)
    assert workspace.hand_off().commit == workspace.sh("git rev-parse HEAD")
    assert project.sh(f"git diff --name-only main {BRANCH}; git show {BRANCH}:README").split() == ["README", "edited"]
    assert not workspace.sh("git status --porcelain -uno; ls .git | grep MERGE_HEAD || true")


@HERE_AND_AWAY
@pytest.mark.core
def test_nothing_that_a_workspace_names_is_run(project, tmp_path):
    workspace = project.start()
    program = tmp_path / "program"
    program.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program.chmod(0o755)
    keys = "filter.x.clean filter.x.smudge core.fsmonitor gpg.program diff.external core.alternateRefsCommand"
    name_it = f"""echo 'f filter=x' > .gitattributes; echo 1 > f; git config commit.gpgSign true
        git config hook.x.event reference-transaction; git config hook.x.command {program}
        for key in {keys}; do git config $key {program}; done
        for hook in pre-commit reference-transaction post-index-change; do cp {program} .git/hooks/$hook; done"""
    workspace.sh(f"git clone -q . inner; git add inner 2>&1; {name_it}; cd inner; {name_it}")
    workspace.hook("echo 2 > README")
    workspace.start()
    workspace.collect()
    workspace.sh("rm -rf inner")
    workspace.hand_off()
    workspace.remove()
    assert "f" in project.files() and not (tmp_path / "ran").exists()


def test_the_patch_applies_and_a_large_one_lists_every_file(project):
    workspace = project.start()
    workspace.sh("printf 'token = next()\\r\\n' > é.py; git mv README READ")
    patch = workspace.collect().patch
    subprocess.run(["git", "apply"], input=patch.encode(), cwd=project.repo, check=True)
    assert (project.repo / "é.py").read_bytes() == b"token = next()\r\n" and (project.repo / "READ").exists()
    workspace.sh("seq 250000 > data; seq 1200000 > big.lock; touch $(seq 100 999)")
    work = workspace.hand_off()
    files = {file.path: file for file in parse_patch(workspace.collect(work.commit).patch)}
    assert (len(files), sum(file.added for file in files.values())) == (work.files, work.added) == (904, 1450001)
    assert [name for name, file in files.items() if file.is_left_out] == ["big.lock"]
    # Here git is ended while it writes.
    few = read_patch(HomeRepository(workspace.spec.state_folder), work.foundation, work.commit, limit=1000)
    assert few.endswith(CUT) and parse_patch(few)[0].path == "100"


def test_a_lock_file_does_not_push_the_code_out_of_a_reviewer_s_prompt(project):
    author = project.start()
    author.sh("seq 100000 > a.lock; echo 'the code' > z.py")
    change = Change(author.spec.owner, "A-1", 0, author.hand_off().commit)
    reviewer = project.workspace(root="reviews", shown=(change,))
    checkout = reviewer.checkout
    prepare_workspace(project.host, reviewer.root, str(reviewer.path), lambda _: checkout.create(wants_patches=True))
    (patch,) = checkout.patches
    assert "+100000 lines are left out" in patch and "+the code" in patch and f"{change.commit}` shows all" in patch


@pytest.mark.parametrize("secret", ["s3cret-value", "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0\n-----END KEY-----"])
def test_a_patch_shows_code_as_it_is_and_does_not_apply_once_a_secret_is_masked(project, secret):
    workspace = project.start()
    (workspace / "a.py").write_text("token = lexer.next()\n")
    redactor, patch = Redactor([secret]), workspace.collect().patch
    assert redactor.code(patch) == patch
    (workspace / "key").write_text(f"{secret}\n")
    masked = redactor.code(workspace.collect().patch)
    assert "+token = lexer.next()" in masked and not any(line in masked for line in secret.split("\n"))
    assert subprocess.run(["git", "apply"], input=masked.encode(), cwd=project.repo).returncode
    assert not project.sh("git status --porcelain")


def test_the_diff_of_a_run_that_has_ended_is_the_saved_patch(project, tmp_path):
    workspace, saved = project.start(), tmp_path / "changes-0.patch"
    workspace.sh("echo reviewed > a")
    saved.write_text(workspace.collect().patch)
    workspace.sh("echo scribbled > a")

    def shown(ending):
        progress = SimpleNamespace(workspace_path=str(workspace.path))
        run = SimpleNamespace(slot_index=0, worker_host="", progress=progress, ending=ending)
        return changes._slot(run, TraceFolder(tmp_path), str, (), None)["patch"]

    assert "+scribbled" in shown(None) and "+reviewed" in shown(Ending("success", 0))
