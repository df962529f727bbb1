"""What the fuzzer calls. A target takes any text, and raises only if the product is at fault."""

import io
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
import orjson

from actors import wire as bus_wire
from lorenz.ledger.traces import lines
from lorenz.ledger.traces.fold import Fold
from lorenz.model import messages
from lorenz.model.json_values import text_at
from lorenz.model.settings import Approvals
from lorenz.sdk import ToolError, TrackerSettings
from lorenz.session.acp import policy, wire
from lorenz.session.acp.approvals import ApprovalQueue
from lorenz.session.acp.connection import RpcError
from lorenz.session.acp.listener import Listener
from lorenz.session.acp.updates import Turn
from lorenz.session.transcript import Transcript
from lorenz.tracker.chat.fold import fold
from lorenz.tracker.chat.posts import Post, Thread
from lorenz.tracker.chat.rules import Rules
from lorenz.tracker.chat.text import hashtags, split
from lorenz.tracker.jira.from_adf import from_adf
from lorenz.tracker.jira.records import comment_text
from lorenz.tracker.jira.to_adf import to_adf
from lorenz.tracker.local import card, comments
from lorenz.tracker.query import Table
from lorenz.workflow import jinja_engine, templates, yaml12
from lorenz.workflow.errors import TemplateError, WorkflowError
from lorenz.workflow.load import parse_workflow
from lorenz.workflow.redaction import Redactor
from lorenz.workflow.variables import issue_variables

ISSUE = templates.SAMPLE_ISSUE
SECRET = "hunter2"


class Target(NamedTuple):
    run: Callable[[str], None]
    seeds: list[str]


TARGETS: dict[str, Target] = {}


def target(*seeds):
    def register(run):
        TARGETS[run.__name__] = Target(run, [seed if isinstance(seed, str) else json.dumps(seed) for seed in seeds])
        return run

    return register


@target("---\na: &x [1, 0x1f, .inf, ~, 'b']\nc: {d: *x, e: !!int 3}\nf: |\n  text\n? g\n: - \"\\u00e9\"\n---\nbody")
def front_matter(text):
    with suppress(yaml12.YamlError):
        front = yaml12.split_front_matter(text)
        if node := yaml12.compose(text[front.start : front.end] if front else text):
            yaml12.to_python(node)


@target(*(path.read_text() for path in sorted((Path(__file__).parents[1] / "workflow" / "examples").glob("*.md"))))
def workflow(text):
    try:
        parse_workflow(Path("/project/WORKFLOW.md"), source=text, environ={"HOME": "/home/me"}, resolve_secrets=False)
    except WorkflowError as error:
        assert str(error)


@target(
    "echo {{ issue.title | upcase | slice: 1, 2 }} \"{{ issue.labels | join: ',' }}\" $(a '{{ issue.url }}') # b",
    "cat <<'E'\n{% for b in issue.blocked_by limit: 1 %}{{ b.state | round: 1 }}{% endfor %}\nE\n",
    "{% assign a = issue.priority > 1 %}{% capture c %}{{ a | json }}{% endcapture %}{{ c | date: '%Y' | raw }}",
)
def hook_template(text):
    with suppress(TemplateError):
        templates.render_hook(text.replace("\0", ""), ISSUE)  # The loader refuses that character.


@target(
    "{% for b in issue.blocked_by if b.id %}{{ loop.index * 2 }} {{ b.state | default('a') | upper }}{% endfor %}",
    "{% macro m(a=1.5) %}{{ [a, {'b': a}] }}{% endmacro %}{% set c %}{{ m() ~ '%d' % 1 }}{% endset %}{##}{{- c[1:] }}",
)
def jinja_prompt(text):
    with suppress(TemplateError):
        jinja_engine.parse(text)
        list(jinja_engine.references(text))
        jinja_engine.render(text, issue_variables(ISSUE))


@target(
    "---\nstatus: Todo # now\nlabels: [a, 'b']\npriority: 2\nblocked_by:\n  - A-1\n---\n# Title\n\n```\n# x\n```\n"
    "## Comments\n- ann: hi\n<!-- lorenz:comments -->\n## Comments\n- 2026-01-01T00:00:00Z agent: a\nb\n"
    "<!-- lorenz:end -->\n- 2026-01-02 10:00 bo: c\n",
    '\ufeff---\r\n{Status: "In Progress", labels: a}\r\n---\r\ntext',
)
def cards(text):
    with suppress(card.CardError):
        before = card.parse(text)
        comments.since(before, "1", 0)
        commented = card.parse(card.with_comment(text, "2026-01-01T00:00:00Z", "agent", "a\n- b"))
        assert commented[:3] == before[:3] and commented.comments[-1].endswith("agent: a\n- b")
        assert not comments.since(commented, comments.cursor(before), 0).comments
        assert card.parse(card.with_status(text, "Done")) == before._replace(
            fields=before.fields._replace(status="Done")
        )
    with suppress(card.CardError):
        name = text[:20].strip()
        written = card.parse(card.render(card.Fields(name, (name,)), name, text))
        assert (written.fields.status, written.fields.labels, written.title) == (name, (name,), name)


_FILTERS = [{"field": "a", "op": op, "value": value} for op, value in (("in", [1]), ("contains", "x"), ("lt", 2))]


@target({"where": {"or": [*_FILTERS, {"not": _FILTERS[0]}]}, "order_by": [{"field": "b", "dir": "desc"}], "offset": 1})
def query(text):
    if isinstance(arguments := wire.decode(text.encode()), dict):
        with suppress(ToolError):
            Table(("a", "b"), ("a",)).parse(arguments).run([{"a": 1, "b": "x"}, {"a": ["x"], "b": None}, {"b": 2.5}])


_CALL = {"toolCallId": "t", "title": "ls", "kind": "execute", "status": "completed", "rawInput": {"command": ["ls"]}}
_UPDATES = [
    {"sessionUpdate": "agent_message_chunk", "messageId": "m", "content": {"type": "text", "text": "hi"}},
    {"sessionUpdate": "tool_call", **_CALL, "content": [{"type": "diff", "path": "a", "oldText": "", "newText": "b"}]},
    {"sessionUpdate": "plan", "entries": [{"content": "a", "status": "in_progress"}]},
    {
        "sessionUpdate": "usage_update",
        "cost": {"amount": 1.5, "currency": "USD"},
        "_meta": {"_claude/rateLimit": {"status": "allowed"}},
    },
]
_PERMISSION = {"toolCall": _CALL, "options": [{"optionId": "a", "kind": "allow_once"}]}


@target(
    *({"method": "session/update", "params": {"sessionId": "s", "update": update}} for update in _UPDATES),
    {"id": 1, "method": "session/request_permission", "params": _PERMISSION},
)
def acp(text):
    transcript = Transcript(None, ISSUE, "run", 0, Redactor([SECRET]), lambda _: None)
    listener = Listener(
        transcript, ApprovalQueue(Approvals(deny=("rm *",)), transcript), None, served=None, guarded="/w"
    )
    listener.turn, splitter, data = Turn(transcript.count_tool_call), wire.LineSplitter(1 << 20), text.encode()
    for line in (line for chunk in (data[:9] or b" ", data[9:], b"") for line in splitter.feed(chunk)):
        message = wire.decode(line.data)
        if method := text_at(message, "method"):
            listener.on_notification(method, message.get("params"))
            with suppress(RpcError):
                listener.on_request(method, message.get("params"))
    progress = transcript.progress
    msgspec.json.decode(msgspec.json.encode(progress), type=type(progress))  # Or else the bus would drop it.


@target(
    *({"type": "session_notification", "slot": 0, "runId": "r", "message": {"update": update}} for update in _UPDATES),
    {"type": "turn_started", "turnId": "s-1", "timestamp": "2026", "message": {"prompt": [{"text": "go"}]}},
    {"type": "turn_failed", "usage": {"totalTokens": 1}, "message": {"response": {"stopReason": "refusal"}}},
    {"type": "hook_execution", "message": {"hookName": "verify", "status": "started"}},
    {"type": "approval_required", "message": {"request": _PERMISSION}},
)
def trace(text):
    folded = Fold()
    for start, _, line in lines.read_lines(io.BytesIO(f"{text}\n{text}\n".encode()), 0):
        folded.add(start, lines.parse(line))
    msgspec.json.encode([folded.items, [edit.patch() for item in folded.items for edit in item.edits]])


_MESSAGES = [messages.Fetched("1", (ISSUE,)), messages.Notice("a", "b"), messages.ToolResult({"a": [1]})]


@target(*([type(message).__name__, msgspec.to_builtins(message)] for message in _MESSAGES))
def bus(text):
    kind, _, body = text[2:-1].encode().partition(b'",')
    if letter := bus_wire.decode("", [bus_wire.VERSION, kind, b"", body]):
        bus_wire.encode(letter.message)


_CHAT = TrackerSettings(provider="", options={"users": None, "marker_emoji": "robot", "emoji_states": {"x": "Done"}})


@target("@!status: In Progress.|@!done\nthanks #tag <#C1>|=status: Done|@ again|!aside no|!approve 1|@!reopen")
def chat(text):
    posts = [
        Post(
            id=str(number),
            thread="1",
            author="ann",
            source="lorenz" if said.startswith("=") else "person",
            text=said.removeprefix("="),
            words=said.removeprefix("@"),
            mentions_bot="@" in said,
            addresses_bot=said.startswith("@"),
        )
        for number, said in enumerate(["@", *text.split("|", 50)], 1)
    ]
    for rules in (Rules("slack", _CHAT), Rules("discord", _CHAT)):
        assert fold(Thread("1").reread(posts, 0), rules).state in rules.states
    hashtags(text)
    assert "".join("".join(split(text, 2000)).split()) == "".join(text.split())


@target("A=1 sudo git -C x push 'a b' \"$(ls `id`)\" && bash -c 'eval \"rm -rf /\"' | x \\\n >y # it's")
def approvals(text):
    rules = Approvals(ask=(text[:20],), deny=("git push *", "title: *secret*"))
    policy.judge(rules, policy.Request("execute", "", text))
    assert policy.judge(rules, policy.Request("execute", "", f"git push\n{text}")).action == "deny"


_MARKDOWN = (
    "# A *b* **c** ~~d~~ `e`\n\n1. [f](http://g 'h') ![i](j)\n   - [x] k\n     - [ ] l\n\n> m https://n.o  \n> ---\n\n"
    "| a | b |\n|---|---|\n| c<br>d | [@e](accountid:1) |\n\n```py\nx\n```\n"
)


@target(_MARKDOWN)
def markdown(text):
    try:
        document = to_adf(text)
    except ValueError as error:
        assert "Markdown" in str(error)
    else:
        orjson.dumps(document)
        from_adf(document)


_ODD_NODES = [{"type": "date", "attrs": {"timestamp": "1"}}, {"type": "expand", "attrs": {"title": "a"}}]


@target(to_adf(_MARKDOWN), {"content": [*_ODD_NODES, {"type": "media", "attrs": {"id": "1", "url": "http://a"}}]})
def adf(text):
    assert isinstance(comment_text({"body": wire.decode(text.encode())}), str)


@target(f'api_key="a\\"b" token: Bearer abc Basic QQ== https://u:p@host/ op://a/b {{"password": \'x\'}} {SECRET}')
def redaction(text):
    assert SECRET not in Redactor([SECRET]).text(text)
