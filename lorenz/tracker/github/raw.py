"""What `github_api` may write. It may read anything in the repository, since GitHub never gives a secret back."""

from lorenz.tracker.repository.raw import Rules, writes

RULES = Rules(
    writes={
        **writes("new_issue", None, "POST issues"),
        **writes("edit", "title body assignee assignees milestone type issue_field_values", "PATCH issues/#"),
        **writes("edit", None, "POST issues/#/labels", "DELETE issues/#/labels/*"),
        **writes("edit", None, "POST issues/#/assignees", "DELETE issues/#/assignees"),
        **writes("edit", None, "POST issues/#/dependencies/blocked_by", "DELETE issues/#/dependencies/blocked_by/#"),
        **writes("edit", None, "POST issues/#/sub_issues", "DELETE issues/#/sub_issue"),
        **writes("comment", None, "POST issues/#/comments", "PATCH issues/comments/#", "POST commits/*/comments"),
        **writes("comment", None, "POST pulls/#/comments", "POST pulls/#/comments/#/replies", "PATCH pulls/comments/#"),
        **writes("comment", None, "PUT pulls/#/reviews/#"),  # A review's text.
        **writes("review", None, "POST pulls/#/reviews", "POST pulls/#/reviews/#/events"),
        **writes("other", "title body head head_repo base draft maintainer_can_modify", "POST pulls"),
        **writes("other", "title body state maintainer_can_modify", "PATCH pulls/#"),
        **writes(
            "other",
            None,
            *("POST labels", "POST pulls/#/requested_reviewers", "DELETE pulls/#/requested_reviewers"),
            *("DELETE issues/comments/#", "DELETE pulls/comments/#"),
            "DELETE pulls/#/reviews/#",  # Only one that is not submitted yet.
            *("POST issues/#/reactions", "POST issues/comments/#/reactions", "POST pulls/comments/#/reactions"),
            *("DELETE issues/#/reactions/#", "DELETE issues/comments/#/reactions/#"),
            "DELETE pulls/comments/#/reactions/#",
            *("POST actions/runs/#/rerun", "POST actions/runs/#/rerun-failed-jobs", "POST actions/jobs/#/rerun"),
            *("POST check-runs/#/rerequest", "POST check-suites/#/rerequest"),
        ),
    },
    summary=(
        "issues, pull requests, comments, reactions, reviews that don't approve, adding or removing single labels, "
        "and running checks again"
    ),
)
