"""Whatever state an agent leaves a workspace in, each of its edits is found again after the removal."""

import os
import random

import pytest

from tests.support.repos import make_repo

pytestmark = pytest.mark.slow
# Each writes the word EDIT somewhere, and destroys no earlier edit. NAME is new each time.
NEW = "echo EDIT > NAME; git add NAME"
ASIDE = f"{NEW}; git commit -qm NAME NAME"
RETURN = "git checkout -q $at"
HERE = "at=$(git symbolic-ref -q --short HEAD || git rev-parse HEAD)"
DIVERGE = f"""echo base > NAME; git add NAME; git commit -qam NAME; {HERE}; git checkout -qb NAME
    echo EDIT-a > NAME; git commit -qam a; {RETURN}; echo EDIT-b > NAME; git commit -qam b"""
STEPS = {
    "untracked": "mkdir -p 'a folder'; echo EDIT > 'a folder/NAME é'",
    "edited": "echo EDIT >> README",
    "staged": NEW,
    "staged, then overwritten": f"{NEW}; echo EDIT-a > NAME",
    "staged, then deleted": f"{NEW}; rm NAME",
    "intent to add": "echo EDIT > NAME; git add -N NAME",
    "committed": ASIDE,
    "symlink": "ln -s EDIT NAME",
    "file becomes a folder": f"{ASIDE}; rm NAME; mkdir NAME; echo EDIT-a > NAME/inside",
    "assumed unchanged": f"{ASIDE}; git update-index --assume-unchanged NAME; echo EDIT-a >> NAME",
    "skipped": f"{ASIDE}; git update-index --skip-worktree NAME; echo EDIT-a >> NAME",
    "stashed": f"{ASIDE}; echo EDIT-a >> NAME; git stash -q -- NAME",
    "stashed untracked": "echo EDIT > NAME; git stash -q -u -- NAME",
    "other branch": f"{HERE}; git checkout -qb NAME; {ASIDE}; {RETURN}",
    "deleted branch": f"{HERE}; git checkout -qb NAME; {ASIDE}; {RETURN}; git branch -qD NAME",
    "detached": f"git checkout -q --detach; {ASIDE}",
    "tag alone": "git tag -am NAME NAME $(git commit-tree -m NAME $(printf '100644 blob %s\\tNAME' "
    "$(echo EDIT | git hash-object -w --stdin) | git mktree))",
    "amended away": f"{ASIDE}; echo EDIT-a > NAME; git commit -q --amend -m again NAME",
    "new repository": f"git init -q NAME; cd NAME; {ASIDE}; echo EDIT-a > draft",
    "empty repository": "git init -q NAME; echo EDIT > NAME/draft",
    "clone": f"git clone -q LIB NAME; cd NAME; {ASIDE}; echo EDIT-a >> README; git stash -q",
    "shallow clone": f"git clone -q --depth=1 file://LIB NAME; cd NAME; {ASIDE}; git rm -q NAME; git commit -qm gone",
    "added repository": f"git init -q NAME; (cd NAME; {ASIDE}); git add NAME 2>&1",
    "nested repositories": "git clone -q LIB NAME; cd NAME; git init -q deeper; echo EDIT > deeper/draft",
    "repository in a tracked folder": "mkdir NAME; touch NAME/a; git add NAME; "
    f"cd NAME; git init -q; {ASIDE}; git rm -q NAME",
    "ignored worktree": f"git worktree add -q --detach NAME.log; cd NAME.log; {ASIDE}; echo EDIT-a > draft",
}
ENDINGS = {
    "none": "echo EDIT > NAME",
    "merge conflict": f"{DIVERGE}; git merge NAME || echo EDIT >> NAME",
    "rebase conflict": f"{DIVERGE}; echo EDIT-c >> README; git rebase --autostash NAME || echo EDIT >> NAME",
    "cherry-pick conflict": f"{DIVERGE}; git cherry-pick NAME || echo EDIT >> NAME",
    "killed": "echo EDIT > NAME; touch .git/index.lock",
}


@pytest.mark.parametrize("seed", range(int(os.environ.get("LORENZ_GIT_SEEDS", 12))))
def test_every_edit_is_found_again(project, tmp_path, seed):
    chance, edits = random.Random(seed), set()
    lib = make_repo(tmp_path / "lib")
    project.is_remote = seed % 2 == 1
    workspace = project.workspace()
    workspace.start("echo HOOK > .env")
    if chance.random() < 0.5:
        workspace.sh("echo handed > off")
        handed_off = workspace.hand_off().commit
    else:
        handed_off = None

    # The seeds take the steps in turn, so that a dozen of them use each one, and add random others.
    names = [*list(STEPS)[seed % 12 :: 12], *chance.sample(list(STEPS), 5)]
    chance.shuffle(names)
    names.sort(key=lambda name: name == "intent to add")  # After that, git refuses to stash.
    ending = list(ENDINGS)[seed % len(ENDINGS)]
    if "conflict" in ending:  # It commits all, which would drop a version that only the index has.
        names = [name for name in names if not name.startswith("staged, ")]
    for number, script in enumerate([*(STEPS[name] for name in names), ENDINGS[ending]]):
        word = f"edit{number}x"
        workspace.sh(script.replace("EDIT", word).replace("NAME", f"name{number}").replace("LIB", str(lib)))
        edits |= {word, *(f"{word}-{letter}" for letter in "abc" if f"EDIT-{letter}" in script)}
        if chance.random() < 0.15:
            workspace.collect()
            workspace.start()

    (kept,) = workspace.remove()
    found = project.sh("git fsck --connectivity-only >&2; git log --all -p -m --root --text --format=")
    assert edits - {line.lstrip("+").removeprefix("README") for line in found.split("\n")} == set(), (names, ending)
    assert "HOOK" not in found and handed_off in (None, kept.commit)
