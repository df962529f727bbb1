import pytest

from lorenz.model.messages import CallDescribed
from lorenz.sdk import ToolError
from lorenz.tracker.linear import mutations
from tests.support import graphs
from tests.support.trackers.linear.backend import SCHEMA, Linear
from tests.support.trackers.protocol import on

pytestmark = on(Linear)
TO_DONE = 'issueUpdate(id: "ENG-1", input: {stateId: "Done"}) { success }'
COMMENT = 'commentCreate(input: {issueId: "ENG-2", body: "Hello"}) { success }'
CREATE = 'issueCreate(input: {teamId: "t", title: "New"}) { success }'


@pytest.fixture
def issues(backend):
    return backend.seed("Own").id, backend.seed("Other").id


@pytest.fixture
def describe(backend, issues):
    """As the run of ENG-1 would have it. Each query is one that Linear would take."""

    def describe(query, scope=None, **variables):
        graphs.parse(SCHEMA, query)
        connection = backend.connect(tools={"linear": {"scope": scope}})
        return connection.describe_call("linear_graphql", {"query": query, "variables": variables}, issues[0])

    return describe


def test_a_move_of_the_runs_own_issue_is_seen_however_it_is_written(backend, issues, describe):
    own = issues[0]
    update = "issueUpdate(id: $id, input: {stateId: $state}) { success }"

    described = [
        describe(f"mutation {{ {TO_DONE} }}"),
        describe(f"# query {{\nmutation query {{ __typename, commentCreate: {TO_DONE} }}"),
        describe(f"mutation {{ ... on Mutation {{ ... {{ {TO_DONE} }} }} }}"),
        describe(f"fragment A on Mutation {{ ...B ...B }} mutation {{ ...A }} fragment B on Mutation {{ {TO_DONE} }}"),
        describe(r'mutation { issueUpdate(id: "ENG\u002d1", input: {stateId: """Done"""}) { success } }'),
        describe(f"mutation ($id: String!, $state: String) {{ {update} }}", id=own, state="Done"),
        describe(f'mutation ($id: String = "ENG-1", $state: String = "Done") {{ {update} }}'),
        describe(f'mutation ($id: String = "ENG-2", $state: String = "Todo") {{ {update} }}', id=own, state="Done"),
        describe('mutation ($i: IssueUpdateInput!) { issueUpdate(id: "ENG-1", input: $i) { success } }',
                 i={"stateId": "Done", "priority": 1}),
        describe(f'mutation {{ issueBatchUpdate(ids: "{own}", input: {{stateId: "Done"}}) {{ success }} }}'),
    ]  # fmt: skip

    assert set(described) == {CallDescribed(own, "Done", (own,))}
    assert backend.state(own) == "Todo"


def test_whatever_changes_another_issue_names_it(issues, describe):
    for field in (
        'issueUpdate(id: "ENG-2", input: {stateId: "Done"})',
        'issueUpdate(id: "ENG-2", input: {assigneeId: "me"})',
        'issueUpdate(id: "ENG-2", input: {trashed: true})',
        f'issueBatchUpdate(ids: ["{issues[1]}"], input: {{stateId: "Done"}})',
        *(f'{name}(id: "ENG-2")' for name in ("issueArchive", "issueDelete", "issueUnarchive")),
        *(f'{name}(id: "ENG-2", labelId: "l")' for name in ("issueAddLabel", "issueRemoveLabel")),
        'issueRelationCreate(input: {type: duplicate, issueId: "ENG-2", relatedIssueId: "ENG-1"})',
        'issueRelationCreate(input: {type: blocks, issueId: "ENG-1", relatedIssueId: "ENG-2"})',
    ):
        assert describe(f"mutation {{ {COMMENT} {field} {{ success }} }}") == CallDescribed(edited=(issues[1],)), field


def test_reads_comments_and_links_change_no_issue(backend, describe):
    related = 'issueRelationCreate(input: {type: related, issueId: "ENG-2", relatedIssueId: "ENG-1"}) { success }'
    link = 'attachmentLinkURL(issueId: "ENG-2", url: "u") { success }'

    assert describe('{ mutation: issue(id: "issueDelete") { id } }') == CallDescribed()
    assert describe("query { viewer { mutation: id } }") == CallDescribed()
    assert describe(f"mutation {{ {COMMENT} {related} {link} }}") == CallDescribed()
    assert backend.server.requests == []


def test_a_move_among_the_active_states_may_have_company(issues, describe):
    described = describe(f"mutation {{ {TO_DONE.replace('Done', 'In Progress')} {COMMENT} }}")

    assert (described.moved, described.state) == (issues[0], "In Progress")


@pytest.mark.parametrize("scope", [None, "all"])
def test_what_would_get_round_the_check_or_the_count_is_refused_under_any_scope(issues, describe, scope):
    both = ", ".join(f'"{issue}"' for issue in issues)

    for fields, advice in [
        (f"{TO_DONE} {COMMENT}", "a call of its own"),
        (f"a: {TO_DONE} b: {TO_DONE.replace('Done', 'Todo')}", "a call of its own"),
        (f'issueBatchUpdate(ids: [{both}], input: {{stateId: "Done"}}) {{ success }}', "a call of its own"),
        (TO_DONE.replace("{ success", "@skip(if: true) { success"), "Leave the directive out"),
        (TO_DONE.replace("Done", "nowhere"), "no state with the id nowhere"),
        (TO_DONE.replace("ENG-1", "ENG-9"), "ENG-9 not found"),
        (TO_DONE.replace('stateId: "Done"', "trashed: true"), "Use linear_update_status"),
        (TO_DONE.replace("stateId", "teamId"), "Use linear_update_status"),
        ('issueArchive(id: "ENG-1") { success }', "Use linear_update_status"),
        ('issueDelete(id: "ENG-1") { success }', "Use linear_update_status"),
        ('workflowStateUpdate(id: "Todo", input: {name: "Done"}) { success }', "not open to agents"),
        ('issueBatchCreate(input: {issues: [{teamId: "t"}]}) { success }', "with issueCreate"),
        ('issueImportProcess(issueImportId: "i", mapping: "{}") { success }', "with issueCreate"),
        (f"a: {CREATE} b: {CREATE}", "one issue a call"),
        (f"{CREATE} {COMMENT}", "the only mutation"),
        (CREATE.replace("teamId", 'templateId: "x", teamId'), "Give the fields yourself"),
        (CREATE.replace('title: "New"', ""), "needs a `title`"),
    ]:
        with pytest.raises(ToolError, match=advice):
            describe(f"mutation {{ {fields} }}", scope)


def test_other_mutations_need_the_scope_all(describe):
    query = 'mutation { projectDelete(id: "p") { success } }'

    with pytest.raises(ToolError, match=r"projectDelete .* tools\.linear\.scope: all"):
        describe(query)
    assert describe(query, "all") == CallDescribed()


def test_a_query_that_cannot_be_read_is_not_sent(backend, connection):
    for query, message in [
        ("mutation { issueUpdate(", "Syntax Error"),
        (f"query A {{ viewer {{ id }} }} mutation B {{ {TO_DONE} }}", "holds 2"),
        ("{ a " * 3000 + "}" * 3000, "nested too deeply"),
        ("{" + " a" * 30_000 + "}", "more than 20000 tokens"),
        ("mutation ($id: String!) { issueDelete(id: $id) { success } }", "issueDelete.id must be a string"),
    ]:
        with pytest.raises(ToolError, match=message):
            connection.call("linear_graphql", {"query": query}, "")
    assert backend.server.requests == []


def test_a_new_issue_is_reported_and_the_agent_gets_only_what_it_selected(backend, connection):
    made = {}
    query = 'mutation { ...F } fragment F on Mutation { new: issueCreate(input: {teamId: "t", title: "É😀"}) {issue {'

    reply = connection.call("linear_graphql", {"query": query + "id: title}} }"}, "", made.__setitem__)

    assert reply == {"data": {"new": {"issue": {"id": "É😀"}}}}
    assert made == {backend.server.issues[0]["id"]: "ENG-1"}


def test_beside_another_tracker_an_issue_of_the_same_name_is_not_the_runs_own(backend, issues):
    tools = {"linear": {"endpoint": backend.config()["endpoint"], "api_key": backend.secret}}
    backend.workflow = lambda: {"tracker": {"kind": "local", "path": str(backend.folder)}, "tools": tools}

    assert backend.connect().describe_call(*backend.status_call("ENG-1", "Done"), "ENG-1").moved == issues[0]


def test_each_listed_mutation_is_one_of_linears(backend, api_specs):
    known = graphs.schema(SCHEMA).mutation_type.fields

    assert {*mutations.HARMLESS, *mutations.EDITS, *mutations.REMOVALS} <= known.keys()
    assert all(any(name.startswith(start) for name in known) for start in mutations.NEVER)
