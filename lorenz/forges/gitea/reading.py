"""Reads one pull request."""

from collections.abc import Collection
from dataclasses import dataclass

from msgspec.structs import replace

from lorenz.forges.gitea import reviews
from lorenz.forges.gitea.checks import checks_of
from lorenz.forges.gitea.records import Branch, Comment, Protection, Pull, Ref, Repository, Review, Status, User, parse
from lorenz.model.forge import Mergeability, PullRequest, Standing
from lorenz.remote.gitea import Api
from lorenz.remote.http import segment
from lorenz.sdk import ForgeError

ACTIONS_USER = -2  # The id of the account under which a job's token acts. No other account is marked as a bot.


@dataclass(frozen=True)
class Reading:
    """A pull request with what it takes to tell later whether it has changed."""

    record: Pull
    details: PullRequest  # All but its mergeability, which changes with each push to the base.
    status_count: int = 0
    unmet_rule: str = ""
    must_be_up_to_date: bool = False
    has_hidden_rules: bool = False

    @property
    def pull(self) -> PullRequest:
        if self.details.state != "open":
            return self.details
        mergeability = self._mergeability()
        blocked_by = self.unmet_rule if mergeability == "blocked" else ""
        return replace(self.details, mergeability=mergeability, blocked_by=blocked_by)

    def _mergeability(self) -> Mergeability:
        record = self.record
        if not record.mergeable and not record.draft:
            return "conflict"
        if self.must_be_up_to_date and record.merge_base != record.base.sha:
            return "behind"
        if self.unmet_rule:
            return "blocked"
        return "unknown" if self.has_hidden_rules else "clean"


class Reader:
    def __init__(self, api: Api, review_bots: Collection[str]) -> None:
        self._api, self._review_bots = api, review_bots

    def read(self, number: int) -> Reading | None:
        """None: the repository has no such pull request."""
        reply = self._api.get(f"pulls/{number}", accept=(404,))
        if reply.status == 404:
            self.repository()  # Gitea says the same when the token has lost its access.
            return None
        record = parse(reply.data, Pull)
        pull = PullRequest(
            number=number, url=record.html_url, state=record.state, head=record.head.sha, base=record.base.label
        )
        if record.merged:
            head, commit = self._merged_head(number), record.merge_commit_sha or None
            return Reading(record, replace(pull, state="merged", head=head, merge_commit=commit))
        return self._open(record, pull) if record.state == "open" else Reading(record, pull)

    def repository(self) -> Repository:
        repository = parse(self._api.get("").data, Repository)
        if not repository.has_pull_requests:
            raise ForgeError(f"{self._api.repo} has pull requests turned off. Turn them on in its settings.")
        return repository

    def branch(self, name: str) -> Branch | None:
        reply = self._api.get(f"branches/{segment(name)}", accept=(404,))
        return None if reply.status == 404 else parse(reply.data, Branch)

    def statuses(self, commit: str) -> list[Status]:
        """Every status of the commit.

        The combined status has only the latest, but older servers misreport its length.
        """
        return parse(self._api.get_all(f"commits/{segment(commit)}/statuses", sort="highestindex"), list[Status])

    def has_new_status(self, reading: Reading) -> bool:
        """Statuses are only ever added, so a higher count means a new one."""
        reply = self._api.get(f"commits/{segment(reading.details.head)}/statuses", limit=1, page=1)
        return reply.number("X-Total-Count") != reading.status_count

    def _open(self, record: Pull, pull: PullRequest) -> Reading:
        api, path = self._api, f"pulls/{pull.number}/reviews"
        base, statuses = self.branch(pull.base), self.statuses(pull.head)
        required = base.status_check_contexts or [] if base and base.enable_status_check else []
        submitted = list(filter(reviews.is_submitted, parse(api.get_all(path, hides_rows=True), list[Review])))
        on_lines = {each.id: self._comments(f"{path}/{each.id}/comments") for each in submitted if each.comments_count}
        plain = self._comments(f"issues/{pull.number}/comments")
        details = replace(
            pull,
            is_draft=record.draft,
            checks=checks_of(pull.head, statuses, required, pull.url),
            reviews=reviews.verdicts_of(submitted, self._standing),
            comments=reviews.comments_of(plain, submitted, on_lines, self._standing),
        )
        return Reading(
            record,
            details,
            status_count=len(statuses),
            unmet_rule=_unmet_rule(record, base, reviews.official_approvals(submitted)),
            must_be_up_to_date=bool(base and self._must_be_up_to_date(base)),
            has_hidden_rules=bool(base and base.protected),
        )

    def _comments(self, path: str) -> list[Comment]:
        return parse(self._api.get_unpaged(path), list[Comment])

    def _must_be_up_to_date(self, base: Branch) -> bool:
        """Only an admin may read this rule. Anyone else learns of it when the merge is refused."""
        if not (rule := base.effective_branch_protection_name):
            return False
        reply = self._api.get(f"branch_protections/{segment(rule)}", accept=(403, 404))
        return reply.status == 200 and parse(reply.data, Protection).block_on_outdated_branch

    def _merged_head(self, number: int) -> str:
        """The commit that was merged. The record's head follows the branch, which may have got more commits since."""
        name = f"refs/pull/{number}/head"
        for ref in parse(self._api.get(f"git/{name}").data, list[Ref]):
            if ref.ref == name:
                return ref.object.sha
        raise ForgeError(f"gitea does not show {name}, the commit that was merged. Lorenz asks again at the next poll.")

    def _standing(self, user: User | None) -> Standing:
        if user and (user.id == ACTIONS_USER or user.login.lower() in self._review_bots):
            return "bot"
        return "writer" if user and user.id > 0 and self._api.may_write(user.login) else "outsider"


def _unmet_rule(record: Pull, base: Branch | None, approvals: int) -> str:
    name = record.base.label
    if not base:
        return f"its base, {name}, no longer exists"
    if record.draft:
        return "its title marks it as work in progress"
    if not base.user_can_merge:
        return f"Lorenz's account may not merge into {name}"
    if approvals < base.required_approvals:
        return f"{name} requires approvals on Gitea: it has {approvals} of {base.required_approvals}"
    return ""
