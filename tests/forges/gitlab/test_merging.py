import pytest

from lorenz.sdk import ForgeError
from tests.support.forges.gitlab.backend import GitLab
from tests.support.forges.gitlab.project import MAINTAINER
from tests.support.forges.protocol import on

pytestmark = on(GitLab)


def merge(forge, mr, method="squash"):
    forge.merge(forge.read(mr.iid), method, "Add a cart", "It holds things.")
    return forge.read(mr.iid)


@pytest.mark.parametrize(
    ("status", "mergeability", "words"),
    [
        ("mergeable", "clean", ""),
        ("conflict", "conflict", ""),
        ("need_rebase", "behind", ""),
        ("unchecked", "unknown", ""),
        ("checking", "unknown", ""),
        ("preparing", "unknown", ""),
        ("approvals_syncing", "unknown", ""),
        ("discussions_not_resolved", "blocked", "all threads must be resolved"),
        ("moon_phase", "blocked", "GitLab's merge status is moon_phase"),
    ],
)
def test_a_merge_status(forge, mr, status, mergeability, words):
    mr.status = status
    pull = forge.read(mr.iid)
    assert (pull.mergeability, pull.blocked_by) == (mergeability, words)


def test_one_that_is_being_merged_is_neither_merged_nor_closed(forge, mr):
    mr.state = "locked"
    pull = forge.read(mr.iid)
    assert (pull.state, pull.mergeability) == ("open", "unknown")


@pytest.mark.parametrize(
    ("option", "method", "is_squashed"),
    [
        ("default_off", "squash", True),
        ("default_on", "merge", False),
        ("default_on", "rebase", False),
        ("always", "merge", True),
        ("never", "squash", False),
    ],
)
@pytest.mark.parametrize("project_method", ["merge", "ff"])
def test_it_squashes_as_asked_unless_the_project_decides(backend, forge, option, method, is_squashed, project_method):
    backend.project.settings |= {"squash_option": option, "merge_method": project_method}
    backend.push("work")
    mr = backend.requests[forge.open("work", "main", "Add a cart", "")]
    assert merge(forge, mr, method).merge_commit == backend.tip("main")
    assert bool(mr.squash_commit) == is_squashed
    assert mr.commit_message == "Add a cart\n\nIt holds things."


def test_the_branch_stays_even_if_a_person_asked_for_its_removal(backend, forge, mr):
    mr.remove_source_branch = True
    assert merge(forge, mr).state == "merged"
    assert backend.tip("work") == mr.sha


def test_a_role_that_may_not_merge_is_not_taken_for_a_bad_token(project, forge, mr):
    project.merge_level = MAINTAINER
    with pytest.raises(ForgeError, match=r"may not merge into this branch.*Protected branches"):
        merge(forge, mr)


class TestMergeTrain:
    @pytest.fixture(autouse=True)
    def trains(self, project):
        project.settings["merge_trains_enabled"] = True

    def test_the_train_is_its_queue(self, project, forge):
        assert forge.has_queue(1)
        project.settings["merge_trains_enabled"] = False
        assert not forge.has_queue(1)

    def test_it_is_queued_until_the_train_merges_it_and_keeps_its_branch(self, backend, project, forge):
        head = backend.push("work")
        mr = backend.requests[forge.open("work", "main", "Add a cart", "")]
        pull = merge(forge, mr)
        assert (pull.state, pull.is_queued) == ("open", True)
        project.land(mr)
        assert forge.read(mr.iid).state == "merged"
        assert mr.squash_commit and backend.tip("work") == head

    def test_a_head_that_has_moved_does_not_join(self, backend, forge, mr):
        pull = forge.read(mr.iid)
        backend.push("work")
        with pytest.raises(ForgeError, match="head has moved"):
            forge.merge(pull, "squash", "Add a cart", "")
        assert not mr.on_train

    def test_a_drop_is_explained_until_it_joins_again(self, project, forge, mr):
        merge(forge, mr)
        project.drop_from_train(mr, "the pipeline did not succeed")
        pull = forge.read(mr.iid)
        assert not pull.is_queued
        assert pull.blocked_by == "it was taken off the merge train because the pipeline did not succeed"
        assert merge(forge, mr).blocked_by == ""

    def test_a_drop_says_nothing_of_a_later_head(self, backend, project, forge, mr):
        merge(forge, mr)
        project.drop_from_train(mr, "the pipeline did not succeed")
        backend.push("work")
        assert forge.read(mr.iid).blocked_by == ""
