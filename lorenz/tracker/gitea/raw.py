"""What `gitea_api` may read and write.

Gitea takes a field's name in any letter case, so each write lists its fields: `Body` would get past the signature.
"""

from lorenz.tracker.repository.raw import Rules, writes

SHARED = "title body assignee assignees milestone due_date"  # By issues and pull requests.

RULES = Rules(
    # Gitea gives a repository's admin the runners' token, the Actions variables and the webhooks' credentials.
    reads=(
        *("GET ", "GET issues/**", "GET pulls/**", "GET labels/**", "GET milestones/**", "GET assignees"),
        *("GET reviewers", "GET commits/**", "GET statuses/**", "GET compare/**", "GET branches/**", "GET tags/**"),
        *("GET contents/**", "GET raw/**", "GET git/**", "GET releases/**", "GET wiki/**"),
        *("GET actions/runs/**", "GET actions/jobs/**", "GET actions/tasks", "GET actions/workflows/**"),
    ),
    writes={
        **writes("new_issue", f"{SHARED} labels", "POST issues"),
        **writes("edit", f"{SHARED} unset_due_date", "PATCH issues/#"),
        **writes("edit", "labels", "POST issues/#/labels"),
        **writes("edit", "", "DELETE issues/#/labels/#"),
        **writes("edit", "owner repo index", "POST issues/#/dependencies", "DELETE issues/#/dependencies"),
        **writes("comment", "body", "POST issues/#/comments", "PATCH issues/comments/#"),
        **writes("review", "event body commit_id comments", "POST pulls/#/reviews"),
        # Reviewers can't be asked later: asking one again sets their request for changes aside.
        **writes("other", f"{SHARED} head base labels reviewers team_reviewers", "POST pulls"),
        **writes("other", f"{SHARED} unset_due_date state", "PATCH pulls/#"),
        **writes("other", "content", "POST issues/#/reactions", "POST issues/comments/#/reactions"),
        **writes("other", "content", "DELETE issues/#/reactions", "DELETE issues/comments/#/reactions"),
        **writes("other", "name color description", "POST labels"),
    },
    summary=(
        "issues, pull requests, comments, reactions, reviews that don't approve, and adding or removing single labels"
    ),
)
