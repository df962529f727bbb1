"""One tracker's client and mounted tools. Every method may block or raise, and is safe from any thread."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from lorenz.model.messages import CallDescribed, CreateIssue, ToolSpec
from lorenz.model.plugin_bugs import describe_bug, require_instance
from lorenz.remote.limiter import tool_call
from lorenz.remote.recent import Recent
from lorenz.sdk import Issue, Listing, NewIssue, Tool, ToolCall, ToolError, TrackerClient, TrackerError, TrackerSettings
from lorenz.tracker.defaults import with_defaults
from lorenz.tracker.downloads import Downloads
from lorenz.workflow import plugins

RECALLED_IDENTIFIERS = 2000


class Connection:
    """Making one does no I/O. Plug-ins load at first use, and one that failed is tried again at the next."""

    def __init__(self, settings: TrackerSettings) -> None:
        self.settings = settings
        self.downloads = Downloads(self.client)
        self._client: TrackerClient | None = None
        self._tools: dict[str, Tool] | None = None
        self._packs: dict[str, str] = {}  # By the name of each tool.
        self._identifiers = Recent[str](RECALLED_IDENTIFIERS)  # By id, so that a tool needs no request to tell them.
        self._lock = threading.RLock()

    def client(self) -> TrackerClient:
        with self._lock:
            if self._client is None:
                self._client = plugins.tracker_provider(self.settings.provider).connect(self.settings)
            return self._client

    def tools(self) -> dict[str, Tool]:
        with self._lock:
            if self._tools is None:
                self._tools, self._packs = self._mount()
            return self._tools

    def fetch(self, ids: Sequence[str] | None = None) -> Listing:
        """The issues with these ids, or else the candidates."""
        if ids is None:
            method = "by_states" if type(self.client()).candidates is TrackerClient.candidates else "candidates"
            return require_instance(self.client().candidates(), Listing, method)
        # Each issue is read in this way before it runs, and while it does.
        listing = require_instance(self.client().by_ids(ids), Listing, "by_ids")
        for issue in listing.issues:
            if isinstance(issue, Issue):  # The answer's own check names whatever else a plug-in returns.
                self._identifiers.keep(issue.id, issue.identifier)
        return listing

    def specs(self) -> tuple[ToolSpec, ...]:
        return tuple(
            ToolSpec(
                tool.name,
                tool.description,
                tool.input_schema,
                tool.read_only,
                changes_issues=bool(tool.move or tool.edits or tool.new_issue),
                pack=self._packs[tool.name],
            )
            for tool in self.tools().values()
        )

    def tool(self, name: str) -> Tool:
        if name not in self.tools():
            raise ToolError(f'Unsupported tool: "{name}".', supportedTools=list(self.tools()))
        return self.tools()[name]

    @tool_call()
    def call(
        self, name: str, arguments: dict[str, Any], issue_id: str, made: Callable[[str, str], None] | None = None
    ) -> Any:
        call = self._tool_call(arguments, issue_id)
        return self.tool(name).call(replace(call, made=made) if made else call)

    @tool_call()
    def describe_call(self, name: str, arguments: dict[str, Any], issue_id: str) -> CallDescribed:
        tool, call = self.tool(name), self._tool_call(arguments, issue_id)
        move = tool.move(call) if tool.move else None
        if move and not (move.issue_id and move.state):  # It would read as "moves nothing", and pass unchecked.
            raise ToolError(f"{name} declares a move with no issue or no state. Its pack needs mending.")
        return CallDescribed(
            moved=move.issue_id if move else None,
            state=move.state if move else "",
            edited=tuple(tool.edits(call)) if tool.edits else (),
            new_title=tool.new_issue(call) if tool.new_issue else None,
        )

    @tool_call()
    def move(self, issue_id: str, state: str) -> None:
        if len(state.strip().splitlines()) != 1:
            raise TrackerError("the state must be one line of text")
        self.client().move(issue_id, state.strip())

    @tool_call()
    def create_issue(self, request: CreateIssue, made: Callable[[str, str], None]) -> None:
        if not (found := self.client().by_ids([request.issue_id]).issues):
            raise TrackerError("the tracker did not give the issue that is being split")
        new = NewIssue(title=request.title, body=request.body, parent=found[0], blockers=request.blockers)
        self.client().create_issue(new, made)

    def _tool_call(self, arguments: dict[str, Any], issue_id: str) -> ToolCall:
        return ToolCall(arguments=arguments, issue_id=issue_id, issue_identifier=self._identifiers.get(issue_id))

    def _mount(self) -> tuple[dict[str, Tool], dict[str, str]]:
        tools: dict[str, Tool] = {}
        owners: dict[str, str] = {}
        for pack, options in self.settings.packs.items():
            for tool in plugins.tool_pack(pack).tools(options, self.settings, self.client()):
                if tool.name in tools:
                    raise TrackerError(
                        f"tool name collision: {tool.name} is declared by both "
                        f'the "{owners[tool.name]}" and "{pack}" packs'
                    )
                tools[tool.name], owners[tool.name] = with_defaults(tool, self.client()), pack
        return tools, owners


def describe(error: BaseException) -> str:
    """An error as a line that can be sent. One that its author did not word for users keeps its type and place."""
    text = str(error) if isinstance(error, TrackerError | ToolError) else describe_bug(error)
    return text.encode(errors="replace").decode()
