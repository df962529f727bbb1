"""What `gitlab_api` may read and write. The API's client escapes the quick actions in whatever is written."""

from lorenz.tracker.repository.raw import Rules, writes

ISSUE = "title description assignee_id assignee_ids milestone_id due_date weight"
MERGE_REQUEST = "title description assignee_id assignee_ids milestone_id"

RULES = Rules(
    # GitLab gives a maintainer the CI variables, the triggers' tokens and, with the project itself, the runners' token.
    reads=(
        *("GET issues/**", "GET merge_requests/**", "GET repository/**", "GET labels/**", "GET milestones/**"),
        *("GET pipelines", "GET pipelines/latest", "GET pipelines/#", "GET pipelines/#/jobs"),
        *("GET pipelines/#/bridges", "GET pipelines/#/test_report", "GET pipelines/#/test_report_summary"),
        *("GET jobs", "GET jobs/#", "GET jobs/#/trace"),
        *("GET releases/**", "GET members/**", "GET users", "GET wikis/**", "GET search"),
    ),
    writes={
        **writes("new_issue", f"{ISSUE} labels confidential", "POST issues"),
        **writes("edit", f"{ISSUE} add_labels remove_labels", "PUT issues/#"),
        **writes("edit", "target_project_id target_issue_iid link_type", "POST issues/#/links"),
        **writes("comment", "body internal", "POST issues/#/notes", "POST merge_requests/#/notes"),
        **writes("comment", "body", "PUT issues/#/notes/#", "PUT merge_requests/#/notes/#"),
        **writes("comment", "body position", "POST issues/#/discussions", "POST merge_requests/#/discussions"),
        **writes("comment", "body", "POST issues/#/discussions/*/notes", "POST merge_requests/#/discussions/*/notes"),
        **writes("other", f"{MERGE_REQUEST} source_branch target_branch labels reviewer_ids", "POST merge_requests"),
        # Not `reviewer_ids`: removing a reviewer also removes their request for changes.
        **writes("other", f"{MERGE_REQUEST} add_labels remove_labels state_event", "PUT merge_requests/#"),
        **writes("other", "name", "POST issues/#/award_emoji", "POST issues/#/notes/#/award_emoji"),
        **writes("other", "name", "POST merge_requests/#/award_emoji", "POST merge_requests/#/notes/#/award_emoji"),
        **writes("other", "name color description", "POST labels"),
        **writes("other", "", "POST pipelines/#/retry", "POST jobs/#/retry"),
    },
    summary="issues, merge requests, notes, reactions, adding or removing single labels, and retrying jobs",
)
