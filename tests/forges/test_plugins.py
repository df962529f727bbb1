"""The manual's forge, and what its author is told of a mistake in a forge of their own."""

import json
import subprocess
from pathlib import Path

import pytest

from lorenz.cli.doctor import forge as doctor
from lorenz.forges.checked import CheckedForge
from lorenz.model.plugin_bugs import WrongResult
from lorenz.sdk import ForgeError
from lorenz.workflow.errors import WorkflowError
from lorenz.workflow.load import load_workflow

PROJECT = Path(__file__).parents[2]
EXAMPLE = (PROJECT / "examples" / "json-forge" / "lorenz_json_forge.py").read_text()
WORKFLOW = """---
tracker: {{kind: memory}}
workspace: {{repo: {folder}/team/app.git}}
delivery: {{via: pull_request}}
forge: {{provider: ./forge.py#provider, repo: team/app, path: {folder}}}
---
"""


class Site:
    """The example's folder, in which `main` has one commit and the branch `work` one more."""

    def __init__(self, folder):
        self.folder, self.repository = folder, folder / "team" / "app.git"
        subprocess.run(["git", "init", "-q", "--bare", "-b", "main", self.repository], check=True)
        self.git("config", "user.name", "Forge")
        self.git("config", "user.email", "forge@example.com")
        self.first = self.commit("main")
        self.work = self.commit("work", "-p", "main")

    def git(self, *arguments, stdin=""):
        return subprocess.check_output(
            ["git", "--git-dir", self.repository, *arguments], input=stdin, text=True
        ).strip()

    def commit(self, branch, *parents):
        blob = self.git("hash-object", "-w", "--stdin", stdin=f"{branch} {parents}")
        tree = self.git("mktree", stdin=f"100644 blob {blob}\tfile\n")
        self.git("branch", "-f", branch, commit := self.git("commit-tree", tree, *parents, "-m", branch))
        return commit

    def settings(self, right="", wrong=""):
        """For the example, with one text in it replaced."""
        assert right in EXAMPLE
        (self.folder / "forge.py").write_text(EXAMPLE.replace(right, wrong))
        source = WORKFLOW.format(folder=self.folder)
        return load_workflow(self.folder / "WORKFLOW.md", source=source, environ={}).forge

    def edit(self, number, **fields):
        file = self.folder / "team" / "app" / f"{number}.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | fields))


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def test_the_manual_shows_the_example_as_it_is():
    assert EXAMPLE in (PROJECT / "docs" / "plugins.md").read_text()


def test_the_example_passes_the_doctor_and_takes_a_pull_request_to_merged(site):
    assert {check.status for check in doctor.live(site.settings(), "main")[0]} == {"ok"}
    forge = CheckedForge(site.settings())
    assert forge.find("work") is None

    number = forge.open("work", "release", "A title", "A body")
    forge.retarget(number, "main")
    approval = {"author": "ann", "verdict": "approve", "commit": site.work}
    site.edit(number, checks={site.first: {"test": "failed"}, site.work: {"test": "passed"}}, reviews=[approval])
    forge.comment(number, "Done <!-- mark -->")

    (pull,) = forge.poll([number])
    assert (forge.find("work"), forge.targeting("main")) == (number, [number])
    assert (pull.head, pull.mergeability, [check.state for check in pull.checks]) == (site.work, "clean", ["passed"])
    assert (pull.reviews[0].commit, pull.comments[0].text) == (site.work, "Done <!-- mark -->")

    forge.merge(pull, "squash", "A title", "A body")
    site.git("branch", "-D", "work")

    merged = forge.read(number)
    assert (merged.state, merged.head, merged.merge_commit) == ("merged", site.work, site.git("rev-parse", "main"))
    assert site.git("log", "-1", "--format=%s %P", "main") == f"A title {site.first}"
    assert (site.git("diff", "main", site.work), forge.targeting("main")) == ("", [])


@pytest.mark.parametrize("moved", ["work", "main"])
def test_the_example_does_not_merge_once_a_branch_has_moved(site, moved):
    forge = CheckedForge(site.settings())
    pull = forge.read(forge.open("work", "main", "A title", ""))
    tip = site.commit(moved, "-p", site.git("rev-parse", moved))

    with pytest.raises(ForgeError, match="has moved, or is behind"):
        forge.merge(pull, "squash", "A title", "")

    assert site.git("rev-parse", moved) == tip
    assert forge.read(pull.number).mergeability == ("behind" if moved == "main" else "clean")


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("state=state)", "state='success')", r"`read` returned no valid PullRequest.*'success'.*checks\[0\].state"),
        ("id=str(index)", "id=index", r"`read` .*Expected `str`, got `int`.*comments\[0\].id"),
        ('"head": head,', '"head": head.encode(),', "`read` .*Expected `str`, got `bytes`.*head"),
        ('"text": markdown', r'"text": "\ud800"', "`read` .*surrogates"),
        ('"head": head,', '"head": head[:8],', "`read` .*full id"),
        ("time.time_ns() // 1_000_000", "int(time.time())", "`read` .*milliseconds"),
        ("return number\n", "return str(number)\n", "`open` returned a value of type str, but must return int"),
        ("return number\n", "return 0\n", "`open` returned 0.*start at 1"),
        ("return Forge(settings)", "Forge(settings)", "`connect` returned None, but must return Forge"),
        ("def retarget(", "def poll(self, numbers): return [None]\n    def retarget(", "`poll` returned no valid"),
    ],
)
def test_a_wrong_result_is_refused_with_the_method_and_the_field(site, right, wrong, complaint):
    with pytest.raises(WrongResult, match=complaint):
        forge = CheckedForge(site.settings(right, wrong))
        number = forge.open("work", "main", "A title", "")
        site.edit(number, checks={site.work: {"test": "passed"}})
        forge.comment(number, "Done")
        forge.poll([number])


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("def retarget(", "def re_target(", "retarget"),
        ('sdk.GitAccess(url=self.repository, user="", password="")', "self.repository", "`git_access` returned"),
        ('settings.options["path"]', 'settings.options["pth"]', "KeyError: 'pth' (in {folder}/forge.py, line 14)"),
    ],
)
def test_the_doctor_says_where_a_forge_is_wrong(site, right, wrong, complaint):
    (check,), _ = doctor.live(site.settings(right, wrong), "main")
    assert check.status == "error" and complaint.format(folder=site.folder) in check.message


def test_an_endpoint_of_that_returns_nothing_is_named_when_the_workflow_loads(site):
    with pytest.raises(WorkflowError, match="`endpoint_of` returned None"):
        site.settings("return site", "pass")
