"""Reads `detailed_merge_status`, which names one thing that blocks a merge and hides the rest. Pure."""

from lorenz.model.forge import Mergeability

STILL_COMPUTING = ("unchecked", "checking", "preparing", "approvals_syncing")
_NOT_A_RULE: dict[str, Mergeability] = {"mergeable": "clean", "conflict": "conflict", "need_rebase": "behind"}
_RULES = {
    "ci_must_pass": "a pipeline must succeed",
    "ci_still_running": "the pipeline is still running",
    "code_owners_approval": "it lacks the approval of a code owner",
    "commits_status": "the branch is missing or has no commits",
    "discussions_not_resolved": "all threads must be resolved",
    "draft_status": "it is a draft",
    "jira_association_missing": "its title or description must name a Jira issue",
    "locked_lfs_files": "it changes LFS files that someone else has locked",
    "locked_paths": "it changes paths that someone else has locked",
    "merge_request_blocked": "another merge request must be merged first",
    "merge_time": "it may not be merged before a set time",
    "not_approved": "it lacks a required approval",
    "requested_changes": "a reviewer has requested changes",
    "security_policy_violations": "a security policy is not met",
    "status_checks_must_pass": "the external status checks must pass",
    "title_regex": "its title does not match the project's pattern",
}


def mergeability_of(status: str) -> tuple[Mergeability, str]:
    """The mergeability, and the rule that is not met. GitLab keeps adding rules, so an unknown status blocks."""
    if status in STILL_COMPUTING:
        return "unknown", ""
    if status in _NOT_A_RULE:
        return _NOT_A_RULE[status], ""
    return "blocked", _RULES.get(status, f"GitLab's merge status is {status}")
