"""Steps that the tests of every forge share."""

from contextlib import suppress

from lorenz.sdk import ForgeError
from tests.support.rig import until

BRANCH = "lorenz/GT-1"


def opened(backend, branch=BRANCH, base="main"):
    """A pull request with one commit: its number and its head."""
    head = backend.push(branch, base)
    return backend.person_opens(branch, base), head


def states(pull):
    return {check.name: check.state for check in pull.checks}


def verdicts(pull):
    return {review.author: (review.verdict, review.commit) for review in pull.reviews}


def by_text(pull):
    return {comment.text: comment for comment in pull.comments}


def is_green(pull):
    return bool(pull.checks) and all(check.state == "passed" for check in pull.checks)


def checked(forge, number):
    """A read from after the forge has looked for conflicts, which Gitea does in the background."""
    return until(f"#{number} has no conflict", lambda: (pull := forge.read(number)).mergeability != "conflict" and pull)


def merged(backend, forge, pull, method="squash"):
    """Merge as Lorenz does, trying again after a refusal. Returns a read from afterwards."""

    def is_merged():
        with suppress(ForgeError):
            forge.merge(pull, method, "Add the notes", "They were missing.")
        return backend.state(pull.number) == "merged"

    until(f"#{pull.number} is merged", is_merged, pause=0.1)
    return forge.read(pull.number)


def writes(backend):
    return [request for request in backend.server.requests if backend.is_write(request)]
