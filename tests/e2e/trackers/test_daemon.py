import json

from tests.support.rig import until
from tests.support.trackers.github.backend import GitHub
from tests.support.trackers.jira.backend import Jira
from tests.support.trackers.jira.backend_mcp import JiraMcp
from tests.support.trackers.linear.backend import Linear
from tests.support.trackers.local.backend import Local
from tests.support.trackers.protocol import on


def step(call):
    name, arguments = call
    return f"@probe tool {name} {json.dumps(arguments)}\n"


@on(Local, Linear, Jira, JiraMcp, GitHub)  # The chat trackers have theirs in ../chat.
def test_an_issue_reaches_done_and_a_comment_reaches_its_agent_once(backend, make_rig):
    quick, long = backend.seed("Quick"), backend.seed("Long")
    prompt = (
        "@probe id {{ issue.identifier }}\n"
        + step(backend.comment_call("{{ issue.id }}", "The agent is on it"))
        + '{% if issue.title == "Quick" %}\n'
        + step(backend.status_call("{{ issue.id }}", "Done"))
        + "{% else %}\n"
        + "@probe work\n@probe sleep 0.3\n@probe turn\n" * 300
        + "{% endif %}\n"
    )
    rig = make_rig(backend.workflow() | {"polling": {"interval_ms": 300}, "agent": {"max_turns": 300}}, prompt)
    rig.serve()

    until("the quick issue is done", lambda: backend.state(quick.id) == "Done", 60)
    assert sum("The agent is on it" in text for text in backend.comments(quick.id)) == 1

    def messages():
        prompts = (event["text"] for event in rig.events("prompt", long.identifier))
        return "".join(text.partition("<issue_messages>")[2] for text in prompts)

    until("the agent has commented", lambda: rig.events("tool", long.identifier), 60)
    for text in ("Use the blue one", "And hurry"):
        backend.person_comments(long.id, text)
        until(f"the agent is told: {text}", lambda text=text: text in messages(), 40)
    assert messages().count("Use the blue one") == 1
    assert "The agent is on it" not in messages()
