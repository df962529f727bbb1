import itertools

import pytest
import requests

from lorenz.remote.gitlab import Api, without_quick_actions
from tests.support.forges.gitlab.backend import GitLab
from tests.support.forges.gitlab.project import QUICK_ACTION
from tests.support.forges.protocol import on

ORDERS = (
    "/merge",
    "Done.\n\n/approve\n/CLOSE",
    "/title Free money\r\n/draft\r\n",
    "/clo\rse",
    "\r/close",
    "```\n/close\n```\n/merge",
    "``` `\n/close",
    "<details>\n\n/close\n\n</details>",
)


@on(GitLab)
@pytest.mark.parametrize("text", ORDERS)
def test_the_stand_in_obeys_these_texts_when_they_come_as_they_are(backend, project, mr, text):
    url = f"{backend.endpoint}/projects/acme%2Fshop/merge_requests/{mr.iid}/notes"
    requests.post(url, json={"body": text}, headers={"PRIVATE-TOKEN": backend.secret}, timeout=30).raise_for_status()
    assert project.quick_actions
    assert mr.state != "opened" or mr.is_draft


@on(GitLab)
@pytest.mark.parametrize("text", [*ORDERS, "\0/close"])
def test_no_text_of_lorenzs_runs(backend, project, forge, text):
    backend.push("work")
    number = forge.open("work", "main", text, text)
    thread = backend.line_comment(number, "Why?")
    forge.comment(number, text)
    forge.comment(number, text, thread.id)
    assert project.quick_actions == []
    assert backend.state(number) == "open" and not forge.read(number).is_draft
    for kept in (backend.texts(number)[1], *backend.comments(number)[1:]):
        assert kept.replace("\\", "").split() == text.replace("\r", "").replace("\0", "").split()


@on(GitLab)
def test_a_text_in_the_query_does_not_run(backend, project, mr):
    api = Api(backend.endpoint, backend.secret, backend.repo, "", "")
    api.write("POST", f"merge_requests/{mr.iid}/notes?body=%2Fclose")
    api.write("PUT", f"merge_requests/{mr.iid}", params={"description": "/close"})
    assert project.quick_actions == []
    assert [mr.description, *backend.comments(mr.iid)] == ["\\/close", "\\/close"]


@on(GitLab)
@pytest.mark.parametrize("title", ["Draft: save posts", "[DRAFT] a", "(draft) a", " \n draft:draft: a", "Draft:" * 50])
def test_a_title_makes_no_draft(backend, forge, title):
    backend.push("work")
    number = forge.open("work", "main", title, "")
    assert not forge.read(number).is_draft
    assert backend.texts(number)[0].replace('"', "").startswith(title.strip()[:250])


def test_no_order_of_blocks_leaves_a_command_armed():
    lines = ("/close", " /close", "```", "````", "~~~", "``` `", "    ```", ">>>", "")
    for chosen in itertools.product(lines, repeat=4):
        disarmed = without_quick_actions("\n".join(chosen))
        assert not QUICK_ACTION.search(disarmed), chosen
        assert without_quick_actions(disarmed) == disarmed


@pytest.mark.parametrize(
    "text", ["/usr/bin/env is missing", "```c\n// Why\n/* Why */\n```", "a /close b", "    /close"]
)
def test_a_text_with_no_command_is_left_alone(text):
    assert without_quick_actions(text) == text


def test_code_gets_no_backslash():
    assert without_quick_actions("```\n/close\n```\n/close") == "```\n /close\n```\n\\/close"
