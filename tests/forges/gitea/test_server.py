"""What is particular to Gitea, on a real server."""

from base64 import b64encode
from functools import partial
from itertools import count

import pytest

from lorenz.delivery.pulls.outgoing import outgoing
from lorenz.forges.gitea import forge as forge_module
from lorenz.forges.gitea import polling
from lorenz.sdk import ForgeError
from lorenz.workflow.redaction import Redactor
from tests.support.forges.gitea.backend import Gitea
from tests.support.forges.protocol import on
from tests.support.forges.steps import BRANCH, by_text, checked, merged, opened, states, verdicts
from tests.support.gitea import BOT_SCOPES, Repo
from tests.support.repos import commit, git
from tests.support.rig import until

pytestmark = on(Gitea)

_serials = count(1)


def problems(forge):
    return [(finding.id, finding.status, finding.message) for finding in forge.check(None) if finding.status != "ok"]


def test_a_token_with_two_scopes_does_everything_from_the_push_to_the_merge(backend, gitea, tmp_path):
    token = gitea.new_token("bot", ["write:repository", "write:issue"])
    forge = backend.connect(endpoint=gitea.endpoint, api_key=token)
    access = forge.git_access()
    login = b64encode(f"{access.user}:{access.password}".encode()).decode()
    signed_in = ("-c", f"http.extraHeader=Authorization: Basic {login}")
    assert problems(forge) == []

    git(tmp_path, *signed_in, "clone", "-q", access.url, ".")
    commit(tmp_path, "notes.txt")
    git(tmp_path, *signed_in, "push", "-q", "origin", f"HEAD:refs/heads/{BRANCH}")
    number = forge.open(BRANCH, "main", "Add the notes", "")
    forge.comment(number, "Ready.")
    pull = merged(backend, forge, checked(forge, number))

    assert pull.head == git(tmp_path, "rev-parse", "HEAD")
    message = backend.repository.call("GET", f"/git/commits/{pull.merge_commit}")["commit"]["message"]
    assert message.startswith("Add the notes\n\nThey were missing.")


def test_doctor_names_a_missing_scope_and_a_branch_that_the_account_may_not_merge_into(backend, forge, gitea):
    for lacking, scopes in (
        ("write:repository", ["read:repository", "write:issue"]),
        ("write:issue", ["write:repository", "read:issue"]),
    ):
        ((_, status, message),) = problems(backend.connect(api_key=gitea.new_token("bot", scopes)))
        assert status == "error" and lacking in message

    backend.repository.protect(enable_merge_whitelist=True, merge_whitelist_usernames=["owner"])
    assert [problem[:2] for problem in problems(forge)] == [("merge", "warning")]
    number, _ = opened(backend)
    assert "may not merge into main" in checked(forge, number).blocked_by

    backend.repository.call("PATCH", "", {"has_pull_requests": False})
    assert "turned off" in problems(forge)[0][2]
    with pytest.raises(ForgeError, match="turned off"):
        forge.poll([number])


def test_mistake_13_the_repositorys_setting_does_not_delete_the_branch(backend, forge):
    backend.repository.call("PATCH", "", {"has_pull_requests": True, "default_delete_branch_after_merge": True})
    number, head = opened(backend)

    merged(backend, forge, checked(forge, number))

    assert backend.tip(BRANCH) == head
    backend.repository.call("DELETE", f"/branches/{BRANCH}")
    assert forge.find(BRANCH) == number and forge.read(number).head == head


def test_no_text_of_lorenzs_closes_an_issue_at_the_merge(backend, forge, gitea):
    repository, safe = backend.repository, partial(outgoing, Redactor(()))
    *ours, theirs = (repository.call("POST", "/issues", {"title": "A fault"})["number"] for _ in range(8))
    backend.push(BRANCH)
    body = f"It does not fix #{ours[1]}.\n\n**Resolves:** {backend.repo}#{ours[2]}"
    number = forge.open(BRANCH, "main", safe(f"Closes #{ours[0]}"), safe(body))
    forge.comment(number, safe(f"FIXED #{ours[3]}, and (closes {gitea.url}/{backend.repo}/issues/{ours[4]})"))
    backend.person_comments(number, f"It does not fix #{theirs}.")

    forge.merge(checked(forge, number), "squash", safe(f"Fix #{ours[5]}"), safe(f"Closed: #{ours[6]}"))

    # Gitea reads the commits of each push in turn.
    last = repository.call("POST", "/issues", {"title": "A fault"})["number"]
    repository.call("POST", "/contents/last.txt", {"content": "", "message": f"Fixes #{last}"})
    until("a person's commit closes one", lambda: repository.call("GET", f"/issues/{last}")["state"] == "closed")
    assert sorted(issue["number"] for issue in repository.all("/issues?type=issues&state=open")) == ours


def test_required_checks_are_globs_that_lorenz_reads_as_gitea_does(backend, forge):
    backend.protect(checks=("CI / * (push)", "{lint,style}", r"py3.1[0-2]\?"))
    number, head = opened(backend)
    for name in ("CI / a/b (push)", "style", "py3.13?", "py3x11?", "py3.11x"):
        backend.ci(head, "passed", name)
    pull = checked(forge, number)
    assert [check.name for check in pull.checks if check.state == "expected"] == [r"py3.1[0-2]\?"]
    with pytest.raises(ForgeError, match="status checks"):
        forge.merge(pull, "squash", "Add the notes", "")

    backend.ci(head, "passed", "py3.11?")

    pull = forge.read(number)
    assert set(states(pull).values()) == {"passed"} and merged(backend, forge, pull).state == "merged"


def test_a_writers_token_learns_of_the_rule_to_be_up_to_date_from_the_refusal(backend, forge):
    backend.protect(up_to_date=True)
    backend.push(BRANCH)
    backend.push("main")
    pull = checked(forge, backend.person_opens(BRANCH))

    assert pull.mergeability == "unknown"
    with pytest.raises(ForgeError, match="behind"):
        forge.merge(pull, "squash", "Add the notes", "")


def test_other_peoples_unfinished_reviews_and_requests_for_one_hide_no_verdict(backend, forge):
    head = backend.push(BRANCH)
    number = forge.open(BRANCH, "main", "Add the notes", "")
    backend.repository.review(number, "PENDING", "Hm.", [("notes.txt", 2, "Half a thought.")], user="owner")
    backend.review(number, "changes", "No.")
    backend.repository.call("POST", f"/pulls/{number}/requested_reviewers", {"reviewers": ["reviewer"]})

    pull = forge.read(number)

    assert verdicts(pull) == {"reviewer": ("changes", head)} and list(by_text(pull)) == ["No."]


def test_an_account_that_is_named_in_review_bots_is_a_bot(backend):
    number, _ = opened(backend)
    backend.review(number, "approve", "Looks fine.")

    pull = backend.connect(review_bots=("reviewer",)).read(number)

    assert pull.reviews == () and [comment.standing for comment in pull.comments] == ["bot"]


def test_in_an_organisation_only_the_teams_that_write_count(backend, gitea):
    name = f"forge-team-{next(_serials)}"
    gitea.call("POST", "/orgs", {"username": name})
    made = gitea.call("POST", f"/orgs/{name}/repos", {"name": "shop", "private": True, "auto_init": True})
    repository, teams = Repo(gitea, made["full_name"]), {}
    for right, members in {"write": ("bot", "reviewer"), "read": ("outsider",)}.items():
        units = dict.fromkeys(("repo.code", "repo.issues", "repo.pulls"), right)
        team = {"name": right, "permission": right, "units_map": units, "includes_all_repositories": True}
        teams[right] = gitea.call("POST", f"/orgs/{name}/teams", team)["id"]
        for member in members:
            gitea.call("PUT", f"/teams/{teams[right]}/members/{member}")
    repository.commit(BRANCH, "notes.txt", "one\n", start="main")
    number = repository.open(BRANCH, user="bot")
    for user in ("owner", "reviewer", "outsider"):
        repository.review(number, "APPROVED", user=user)

    narrow = backend.connect(repo=repository.name)
    with pytest.raises(ForgeError, match="read:organization"):
        narrow.read(number)
    assert [problem[:2] for problem in problems(narrow)] == [("reviews", "warning")]

    token = gitea.new_token("bot", [*BOT_SCOPES, "read:organization"])
    assert sorted(verdicts(backend.connect(repo=repository.name, api_key=token).read(number))) == ["owner", "reviewer"]


def test_those_that_wait_for_ci_are_asked_at_each_poll_and_the_others_in_turn(backend, forge, monkeypatch):
    monkeypatch.setattr(polling, "STATUS_TURNS", 1)
    monkeypatch.setattr(polling, "READ_TURNS", 0)
    heads = dict(opened(backend, f"lorenz/GT-{index}") for index in range(3))
    numbers = list(heads)

    def failed():
        return sum(states(pull) == {"test": "failed"} for pull in forge.poll(numbers))

    def report(state):
        for head in heads.values():
            backend.ci(head, state)

    assert failed() == 0
    report("pending")
    assert failed() == 0
    report("failed")
    assert failed() == 3
    report("passed")
    assert [failed() for _ in range(3)] == [2, 1, 0]


def test_find_reads_only_the_recent_part_of_the_closed_ones(backend, forge, monkeypatch):
    first, _ = opened(backend)
    backend.person_closes(first)
    backend.person_closes(second := backend.person_opens(BRANCH))
    monkeypatch.setattr("lorenz.remote.gitea.PAGE_SIZE", 1)
    assert forge.find(BRANCH) == second

    for limit in (1, 2):
        monkeypatch.setattr(forge_module, "RECENTLY_CLOSED", limit)
        backend.server.requests.clear()
        assert forge.find("lorenz/GT-2") is None
        assert sum(request.query["state"] == "closed" for request in backend.server.requests) == limit


def test_an_approval_s_remark_on_a_line_asks_for_something(backend, forge):
    number, _ = opened(backend)
    backend.repository.review(number, "APPROVED", "Fine.", [("notes.txt", 2, "Mend this typo first.")])
    assert [each.text for each in forge.read(number).comments if not each.is_settled] == ["Mend this typo first."]
