"""`lorenz init` in a repository whose origin is on a forge. Nothing here calls one."""

from types import SimpleNamespace

import pytest

from lorenz.cli.attach.workspace import _checkout
from lorenz.cli.workflows import peek
from lorenz.model.state_paths import StatePaths
from lorenz.workflow.load import load_workflow
from tests.support.repos import git, make_repo
from tests.support.window import Window


@pytest.fixture
def cloned(quick_rig):
    def make(origin):
        rig = quick_rig()
        rig.repo = make_repo(rig.root / "shop")
        rig.workflow = rig.repo / "WORKFLOW.md"
        if origin:
            git(rig.repo, "remote", "add", "origin", origin)
        return rig

    return make


def loaded(rig, variable):
    workflow = load_workflow(rig.workflow, environ=rig.env | {variable: "the-token"})
    assert workflow.warnings == ()
    return workflow


@pytest.mark.parametrize(
    ("origin", "options", "provider", "endpoint", "repo"),
    [
        ("git@github.com:acme/shop.git", "--via pull_request", "github", "https://api.github.com", "acme/shop"),
        ("https://me:hunter2@gitlab.com/a/b/c", "--via pull_request", "gitlab", "https://gitlab.com/api/v4", "a/b/c"),
        ("https://git.example.com/acme/shop", "--forge gitea", "gitea", "https://git.example.com/api/v1", "acme/shop"),
        (
            "github.com-work:acme/shop",
            "--forge-url https://github.com",
            "github",
            "https://api.github.com",
            "acme/shop",
        ),
        (
            "https://example.com/git/acme/shop.git",
            "--forge gitea --forge-url https://example.com/git/",
            "gitea",
            "https://example.com/git/api/v1",
            "acme/shop",
        ),
    ],
)
def test_the_file_needs_only_the_token(cloned, origin, options, provider, endpoint, repo):
    rig, variable = cloned(origin), f"{provider.upper()}_TOKEN"
    ran = rig.run("init", "shop", *options.split())
    assert f"Export {variable}" in ran.stdout and "git push -u origin main" in ran.stdout
    assert "hunter2" not in ran.stdout + rig.workflow.read_text()
    workflow = loaded(rig, variable)
    forge = workflow.forge
    assert (forge.provider, forge.endpoint, forge.repo, forge.api_key) == (provider, endpoint, repo, "the-token")
    assert "Never push, open a pull request" in workflow.prompt


@pytest.mark.parametrize("provider", ["github", "gitlab", "gitea"])
@pytest.mark.parametrize("via", ["merge", "pull_request"])
def test_a_tracker_on_the_same_forge_gets_origin_s_repository(cloned, provider, via):
    rig = cloned(f"https://{provider}.example.com/acme/shop.git")
    assert rig.run("init", "shop", "--tracker", provider, "--via", via).returncode == 0
    workflow = loaded(rig, f"{provider.upper()}_TOKEN")
    assert workflow.delivery.via == via and workflow.tracker.options["repo"] == "acme/shop"
    assert workflow.tracker.endpoint.startswith(f"https://{provider}.example.com/api/")


def test_with_no_terminal_and_no_option_work_is_merged_here_and_pull_requests_are_mentioned(cloned):
    rig = cloned("git@github.com:acme/shop.git")
    assert "https://github.com/acme/shop, run this again with --force --via" in rig.run("init", "shop").stdout
    assert loaded(rig, "GITHUB_TOKEN").forge is None


@pytest.mark.parametrize(
    ("origin", "options", "fix"),
    [
        (None, "--via pull_request", "git remote add origin"),
        ("/srv/git/shop.git", "--forge gitea", "git remote add origin"),
        ("https://git.example.com/acme/shop", "--via pull_request", "--forge with one of: gitea, github, gitlab"),
        ("work:acme/shop", "--forge github", "--forge-url"),
        ("work:acme/shop", "--forge github --forge-url example.com", "must be like https://"),
        ("work:acme/shop", "--forge github --forge-url https://me:pw@example.com", "with no login"),
        ("https://git.example.com/acme/shop", "--forge gitae", "gitea"),
    ],
)
def test_what_origin_does_not_tell_is_asked_for_and_nothing_is_written(cloned, origin, options, fix):
    rig = cloned(origin)
    ran = rig.run("init", "shop", *options.split())
    assert ran.returncode == 1 and fix in ran.stderr and not rig.workflow.exists()


def test_attach_follows_the_forge_in_a_shell_that_lacks_the_token(cloned):
    rig = cloned("git@github.com:acme/shop.git")
    rig.run("init", "shop", "--via", "pull_request")
    place = SimpleNamespace(owner=None, identifier="BOARD-1", slot=0, ensemble_size=1)
    assert _checkout(place, peek(rig.workflow), StatePaths(rig.workflow)).follows_forge


def test_on_a_terminal_it_asks(cloned):
    rig = cloned("work:acme/shop")
    window = Window(rig, "init", "shop")
    for question, answer in (
        ("as pull requests", "y"),
        ("Which forge", "github"),
        ("web address", "https://github.com"),
    ):
        window.see(question)
        window.type(f"{answer}\n")
    assert window.process.wait(60) == 0
    assert loaded(rig, "GITHUB_TOKEN").forge.endpoint == "https://api.github.com"


def test_replacing_a_workflow_that_does_not_load_warns_that_its_board_is_unknown(cloned):
    rig = cloned(None)
    rig.workflow.write_text("---\ntracker: [\n---\n")
    done = rig.run("init", "shop", "--force")
    assert done.returncode == 0 and "does not load, so its board is not known" in done.stderr
