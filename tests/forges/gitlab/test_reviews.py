import pytest

from lorenz.model.forge import Review
from tests.support.forges.gitlab.backend import GitLab
from tests.support.forges.gitlab.project import DEVELOPER, GUEST, REPORTER
from tests.support.forges.protocol import on

pytestmark = on(GitLab)


def reviews(forge, mr):
    return [(review.verdict, review.commit) for review in forge.read(mr.iid).reviews]


@pytest.mark.parametrize("tells_times", [True, False])
def test_an_approval_that_gitlab_keeps_through_a_push_is_of_the_earlier_head(backend, project, forge, mr, tells_times):
    backend.server.tells_approval_times, first = tells_times, mr.sha
    backend.review(mr.iid, "approve")
    project.tick(60)
    second = backend.push("work")
    assert reviews(forge, mr) == [("approve", first)]

    project.tick(60)
    backend.review(mr.iid, "approve")
    assert reviews(forge, mr) == [("approve", second)]


def test_an_approval_at_the_instant_of_a_push_is_of_no_head(backend, forge, mr):
    backend.push("work")
    mr.approvals["reviewer"] = mr.versions[-1].at
    assert reviews(forge, mr) == [("approve", None)]


def test_an_approval_whose_note_came_just_after_a_push_is_of_no_head(backend, project, forge, mr):
    backend.server.tells_approval_times = False
    mr.approvals["reviewer"] = project.tick()
    backend.push("work")
    project.add_note(mr, backend.users["reviewer"], "approved this merge request", system=True)
    assert reviews(forge, mr) == [("approve", None)]


def test_a_comment_in_the_words_of_an_approval_renews_none(backend, project, forge, mr):
    backend.server.tells_approval_times, first = False, mr.sha
    backend.review(mr.iid, "approve")
    backend.push("work")
    project.tick(60)
    backend.person_comments(mr.iid, "approved this merge request")
    assert reviews(forge, mr) == [("approve", first)]


def test_an_approval_outlasts_a_change_of_base(backend, forge, mr):
    backend.push("release")
    backend.review(mr.iid, "approve")
    forge.retarget(mr.iid, "release")
    assert reviews(forge, mr) == [("approve", mr.sha)]


@pytest.mark.parametrize(("state", "stands"), [("review_started", True), ("reviewed", True), ("unreviewed", False)])
def test_an_objection_outlasts_a_review_with_no_verdict(backend, forge, mr, state, stands):
    backend.review(mr.iid, "changes")
    mr.reviewers |= {"reviewer": state, "owner": state}
    objection = Review(author="reviewer", verdict="changes", commit=mr.sha)
    assert forge.read(mr.iid).reviews == ((objection,) if stands else ())


@pytest.mark.parametrize(
    ("account", "standing"),
    [
        ({"level": DEVELOPER}, "writer"),
        ({"level": REPORTER}, "outsider"),
        ({"level": GUEST}, "outsider"),
        ({"level": None}, "outsider"),
        ({"state": "blocked"}, "outsider"),
        ({"bot": True}, "bot"),
    ],
)
@pytest.mark.parametrize("verdict", ["approve", "changes"])
def test_only_a_person_who_is_at_least_a_developer_is_a_writer(backend, forge, mr, account, standing, verdict):
    vars(backend.users["reviewer"]).update(account)
    backend.review(mr.iid, verdict, "My view")
    pull = forge.read(mr.iid)
    assert [comment.standing for comment in pull.comments] == [standing]
    assert bool(pull.reviews) == (standing == "writer")


def test_a_read_sees_at_once_that_an_approver_has_lost_their_role(backend, forge, mr):
    backend.review(mr.iid, "approve")
    assert forge.poll([mr.iid])[0].reviews
    backend.demote("reviewer")
    assert reviews(forge, mr) == []


def test_system_notes_and_internal_notes_are_no_comments(backend, project, forge, mr):
    project.add_note(mr, backend.users["owner"], "added 1 commit", system=True)
    project.add_note(mr, backend.users["owner"], "The customer is Initech", internal=True)
    backend.person_comments(mr.iid, "Rename it")
    assert [comment.text for comment in forge.read(mr.iid).comments] == ["Rename it"]


def test_a_comment_on_a_line_that_has_changed_keeps_only_its_file(backend, forge, mr):
    backend.line_comment(mr.iid, "Off by one")
    backend.push("work")
    assert [(each.path, each.line) for each in forge.read(mr.iid).comments] == [("notes.txt", None)]


def test_answering_a_plain_comment_opens_no_thread_that_blocks_the_merge(backend, project, forge, mr):
    project.settings["only_allow_merge_if_all_discussions_are_resolved"] = True
    backend.person_comments(mr.iid, "Why?")
    forge.comment(mr.iid, "Because", forge.read(mr.iid).comments[0].thread)
    assert forge.read(mr.iid).mergeability == "clean"


def test_the_answer_to_a_deleted_thread_is_a_plain_comment(backend, forge, mr):
    thread = backend.line_comment(mr.iid, "Off by one")
    mr.discussions.remove(thread)
    forge.comment(mr.iid, "Fixed", thread.id)
    assert backend.comments(mr.iid) == ["Fixed"]
