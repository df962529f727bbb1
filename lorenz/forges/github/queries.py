"""The GraphQL that reads pull requests.

GitHub gives an account 5,000 points an hour. A query costs a point for each 100 lists that it could have to fetch,
and a list inside a list counts once for each item that the outer one may have. So a poll asks only for `signs`,
which has no list inside a long one, and the nested lists start with a short page.
"""

PAGE_INFO = "pageInfo { hasNextPage endCursor }"
AUTHOR = "author { __typename login }"

STATE = """
    id number url state isDraft headRefOid baseRefName mergeCommit { oid }
    mergeable mergeStateStatus reviewDecision isInMergeQueue isMergeQueueEnabled
"""


def comments(paging: str) -> str:
    return f"comments({paging}) {{ {PAGE_INFO} nodes {{ id createdAt body isMinimized {AUTHOR} }} }}"


def reviews(paging: str) -> str:
    fields = f"id state submittedAt body isMinimized commit {{ oid }} {AUTHOR}"
    return f"reviews({paging}) {{ {PAGE_INFO} nodes {{ {fields} }} }}"


def thread_comments(paging: str) -> str:
    fields = f"id fullDatabaseId state createdAt publishedAt body isMinimized pullRequestReview {{ state }} {AUTHOR}"
    return f"comments({paging}) {{ {PAGE_INFO} nodes {{ {fields} }} }}"


def threads(paging: str) -> str:
    fields = f"id isResolved path line originalLine {thread_comments('first: 50')}"
    return f"reviewThreads({paging}) {{ {PAGE_INFO} nodes {{ {fields} }} }}"


def check_runs(paging: str) -> str:
    fields = "id databaseId name status conclusion title url"
    return f"checkRuns({paging}, filterBy: {{checkType: LATEST}}) {{ {PAGE_INFO} nodes {{ {fields} }} }}"


def suites(paging: str) -> str:
    run = "workflowRun { databaseId event url workflow { id name } }"
    fields = f"id status conclusion {run} {check_runs('first: 100')}"
    return f"checkSuites({paging}) {{ {PAGE_INFO} nodes {{ {fields} }} }}"


# A push after the queue dropped a pull request makes the drop irrelevant, so pushes are asked for too.
LAST_QUEUE_EVENT = """
    timelineItems(last: 1, itemTypes: [
        ADDED_TO_MERGE_QUEUE_EVENT, REMOVED_FROM_MERGE_QUEUE_EVENT, PULL_REQUEST_COMMIT, HEAD_REF_FORCE_PUSHED_EVENT
    ]) { nodes { __typename ... on RemovedFromMergeQueueEvent { reason } } }
"""
DISCUSSION = f"{comments('first: 100')} {reviews('first: 100')} {threads('first: 20')} {LAST_QUEUE_EVENT}"

STATUSES = "status { contexts { id context state description targetUrl } }"
SUITES = suites("first: 20")

CHECK_RUN_SIGNS = """
    checkSuites(last: 100) { nodes { id status conclusion updatedAt } }
    statusCheckRollup { contexts(first: 1) { checkRunCountsByState { state count } } }
"""


def signs(with_check_runs: bool) -> str:
    """The fields that change when a pull request's checks, reviews or comments do.

    `updatedAt` alone misses most of that.
    """
    return f"""
        updatedAt totalCommentsCount
        comments(last: 1) {{ totalCount nodes {{ id updatedAt }} }}
        reviews(last: 100) {{ nodes {{ id state updatedAt }} }}
        reviewThreads(last: 100) {{ nodes {{ id isResolved }} }}
        commits(last: 1) {{ nodes {{ commit {{ {STATUSES} {CHECK_RUN_SIGNS if with_check_runs else ""} }} }} }}
    """


CHECK_OUTPUT = """
query($id: ID!) { node(id: $id) { ... on CheckRun {
    title summary text
    annotations(first: 100) { nodes { annotationLevel path message location { start { line } } } }
} } }
"""

ENQUEUE = """
mutation($id: ID!, $head: GitObjectID!) {
    enqueuePullRequest(input: {pullRequestId: $id, expectedHeadOid: $head}) { mergeQueueEntry { id } }
}
"""
