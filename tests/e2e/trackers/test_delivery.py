"""Delivery through a real daemon, with a person who only ever writes in the tracker."""

import json

from tests.support.projects import reaches
from tests.support.repos import git, make_repo
from tests.support.rig import until
from tests.support.trackers.discord.backend import DiscordBackend
from tests.support.trackers.gitea.backend import Gitea
from tests.support.trackers.github.backend import GitHub
from tests.support.trackers.gitlab.backend import GitLab
from tests.support.trackers.jira.backend import Jira
from tests.support.trackers.jira.backend_mcp import JiraMcp
from tests.support.trackers.linear.backend import Linear
from tests.support.trackers.local.backend import Local
from tests.support.trackers.protocol import on
from tests.support.trackers.slack.backend import SlackBackend

NAME = "@probe id {{ issue.identifier }}\n"


def serve(backend, make_rig, prompt, **delivery):
    rig = make_rig()
    rig.repo = make_repo(rig.root / "shop")
    config = {
        "workspace": {"repo": str(rig.repo)},
        "delivery": {"review_state": backend.review_state, **delivery},
        "hooks": {"verify": "true"},
        "polling": {"interval_ms": 200},
    }
    rig.configure(backend.workflow() | config, prompt)
    rig.serve()
    return rig


def work(name, file):
    """As a person's words, so that the agent does it only if they reach it."""
    submit = json.dumps({"summary": f"Adds {file}"})
    return f"@probe id {name}\n@probe commit touch {file}\n@probe tool lorenz_submit {submit}"


@on(Local, Linear, Jira, JiraMcp, GitHub, GitLab, Gitea, SlackBackend, DiscordBackend)
def test_an_issue_is_asked_about_reworked_and_landed_by_comments(backend, make_rig):
    issue, name = backend.seed("Paint the fence")
    rig = serve(backend, make_rig, NAME + '@probe once tool lorenz_ask {"question": "Which colour?"}')
    mention = f"<@{bot}> " if (bot := backend.config().get("bot_user_id")) else ""

    def is_posted(words):
        def by_lorenz():
            return [text for text in backend.comments(issue) if "@probe" not in text]

        until(f"Lorenz has posted {words}", lambda: any(words in text for text in by_lorenz()), 40)

    def waits_for_review(file):
        is_posted(f"Adds {file}")
        reaches(rig, name, "review")
        until("it is in the review state", lambda: backend.state(issue) == backend.review_state, 40)

    is_posted("Which colour?")
    reaches(rig, name, "asking")
    backend.person_comments(issue, f"Blue\n{work(name, 'blue')}")
    waits_for_review("blue")
    backend.person_comments(issue, f"{mention}!rework And the gate\n{work(name, 'gate')}")
    waits_for_review("gate")
    assert not (rig.repo / "blue").exists()
    backend.set_clock()  # An approval counts only if it is later than the submission.
    backend.person_comments(issue, f"{mention}!land")

    until("the issue is done", lambda: backend.state(issue) == "Done", 40)
    assert {"blue", "gate"} <= set(git(rig.repo, "ls-tree", "--name-only", "main").split())
    assert (len(rig.events("session/new")), len(rig.events("prompt"))) == (1, 3)


@on(Local, Linear, JiraMcp, SlackBackend, DiscordBackend)
def test_the_parts_of_a_split_land_in_order_and_then_their_parent_does(backend, make_rig):
    whole = backend.seed("Whole").id
    parts = [{"title": "First", "body": "One"}, {"title": "Second", "body": "Two", "after": [1]}]
    prompt = f"""{NAME}
        {{% if issue.title == "First" %}} @probe commit touch first
        {{% elsif issue.title == "Second" %}} @probe commit cp first second
        {{% else %}}
        @probe once tool lorenz_split {json.dumps({"parts": parts})}
        @probe commit cp second whole
        {{% endif %}}
        @probe tool lorenz_submit {{"summary": "Ready"}}
    """
    rig = serve(backend, make_rig, prompt, approval="checks")

    until("the parent is done", lambda: backend.state(whole) == "Done", 90)
    assert {"first", "second", "whole"} <= set(git(rig.repo, "ls-tree", "--name-only", "main").split())
    assert len(rig.events("session/new")) == 3
