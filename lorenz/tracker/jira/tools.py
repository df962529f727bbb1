"""The `jira_*` tools."""

from lorenz.model.json_values import Json
from lorenz.sdk import Listing, Move, ToolCall, ToolError, TrackerClient
from lorenz.tracker.issue_tools import IssueTools
from lorenz.tracker.issues import issue_json
from lorenz.tracker.jira import fields
from lorenz.tracker.jira.client import Draft, JiraClient
from lorenz.tracker.jira.jql import named_assignee
from lorenz.tracker.jira.records import to_comment
from lorenz.tracker.tools import is_own_issue, strings

FIELD_VALUES = {
    "type": "object",
    "description": 'Only fields that Jira requires, by id and as its API takes them: {"resolution": {"name": "Done"}}.',
}


class JiraTools(IssueTools):
    pack = "jira"
    issue_help = "The issue's key, such as ENG-12, or its id."
    status_help = "The name of the status, or of a transition."
    query_help = (
        "Filter, sort and page Jira issues. They come from the first given of issueIds, query and states (within the "
        "workflow's scope), or else are those that Lorenz may run."
    )
    create_help = "Create an issue in the workflow's first project. It does not run until someone labels it `agent`."
    query_arguments = {"query": "JQL, not limited to the workflow's scope."}
    create_arguments = {"assignee": "An account id, or on Data Center a user name.", "fields": FIELD_VALUES}
    status_arguments = {"fields": FIELD_VALUES}

    def __init__(self, client: TrackerClient) -> None:
        self._client = client

    @property
    def jira(self) -> JiraClient:
        if not isinstance(self._client, JiraClient):
            raise ToolError(f"jira tools need a jira or jira-mcp tracker, and this is {self._client.settings.provider}")
        return self._client

    def read(self, name: str) -> Json:
        record = self.jira.read(name)
        return issue_json(self.jira.issue(record), record)

    def find(self, call: ToolCall) -> Listing:
        if names := strings(call, "issueIds"):
            return self.jira.look_up(names)
        if jql := call.text("query", "") or call.text("jql", ""):
            return self.jira.listing(self.jira.search(jql))
        states = strings(call, "states")
        return self.jira.by_states(states) if states else self.jira.candidates()

    def move(self, name: str, status: str) -> None:
        self.jira.transition(name, status)

    def move_as_called(self, name: str, status: str, call: ToolCall) -> None:
        self.jira.transition(name, status, fields.from_agent(call.arguments.get("fields")))

    def planned_move(self, name: str, status: str, call: ToolCall) -> Move:
        # Only Jira knows what other names stand for: an issue keeps the keys that it had in earlier projects.
        issue_id = call.issue_id if is_own_issue(name, call) else self.jira.issue(self.jira.read(name)).id
        return Move(issue_id, self.jira.status_after(name, status))

    def comments(self, name: str) -> list[Json]:
        return [to_comment(record, self.jira.markdown) for record in self.jira.comments(name)]

    def write_comment(self, name: str, markdown: str, comment_id: str | None = None) -> Json:
        return to_comment(self.jira.write_comment(name, markdown, comment_id), self.jira.markdown)

    def create(self, title: str, markdown: str, call: ToolCall) -> tuple[str, str]:
        settings = self.jira.settings
        if not settings.options["project_keys"]:
            raise ToolError("tracker.project_keys is required to create Jira issues")
        status = call.text("status", "").strip()
        assignee = named_assignee(call.text("assignee", "") or settings.assignee)
        values = settings.options["create_fields"] | fields.from_agent(call.arguments.get("fields"))
        return self.jira.create(Draft(settings.options["project_keys"][0], title, markdown, status, assignee, values))
