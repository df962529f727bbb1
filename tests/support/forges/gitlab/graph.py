"""The part of GitLab's GraphQL API that a poll uses. The names and types are those of GitLab's `app/graphql/types`."""

from graphql import build_schema, graphql_sync

SCHEMA = build_schema("""
    type Query { project(fullPath: ID!): Project }
    type Project { mergeRequests(iids: [String!], first: Int): MergeRequestConnection }
    type PageInfo { hasNextPage: Boolean! }
    type MergeRequestConnection { pageInfo: PageInfo!, nodes: [MergeRequest] }
    type MergeRequest {
        iid: String!
        state: String!
        updatedAt: String!
        diffHeadSha: String
        targetBranch: String!
        draft: Boolean!
        autoMergeEnabled: Boolean!
        detailedMergeStatus: String
        resolvedDiscussionsCount: Int
        headPipeline: Pipeline
        notes(last: Int): Connection!
        approvedBy: Connection
        reviewers: ReviewerConnection
    }
    type Pipeline { id: ID!, status: String!, updatedAt: String! }
    type Node { id: ID! }
    type Connection { nodes: [Node] }
    type ReviewerConnection { nodes: [Reviewer] }
    type Reviewer { id: ID!, mergeRequestInteraction: Interaction }
    type Interaction { reviewState: String }
""")
MAX_PAGE = 100


def answer(project, query, variables):
    def merge_requests(_, iids, first=MAX_PAGE):
        found, size = [each for each in project.requests.values() if str(each.iid) in iids], min(first, MAX_PAGE)
        return {"pageInfo": {"hasNextPage": len(found) > size}, "nodes": [node(project, each) for each in found[:size]]}

    root = {"project": lambda _, fullPath: {"mergeRequests": merge_requests} if fullPath == project.path else None}
    result = graphql_sync(SCHEMA, query, root, variable_values=variables)
    assert not result.errors, result.errors
    return result.formatted


def node(project, request):
    pipeline = project.head_pipeline(request)
    reviewers = [
        {"id": project.users[name].id, "mergeRequestInteraction": {"reviewState": state.upper()}}
        for name, state in request.reviewers.items()
    ]
    return {
        "iid": str(request.iid),
        "state": request.state,
        "updatedAt": request.updated_at.isoformat(),
        "diffHeadSha": request.sha,
        "targetBranch": request.target,
        "draft": request.is_draft,
        "autoMergeEnabled": request.on_train,
        "detailedMergeStatus": project.merge_status(request).upper(),
        "resolvedDiscussionsCount": sum(each.resolved for each in request.discussions),
        "headPipeline": pipeline
        and {"id": pipeline.id, "status": pipeline.status.upper(), "updatedAt": pipeline.updated_at.isoformat()},
        "notes": lambda _, last: {"nodes": [{"id": note.id} for note in request.notes[-last:]]},
        "approvedBy": {"nodes": [{"id": project.users[name].id} for name in request.approvals]},
        "reviewers": {"nodes": reviewers},
    }
