"""The published agents submit, review and ask through the real daemon."""

import json
from contextlib import ExitStack

import pytest

from tests.support.agents import published
from tests.support.places import everywhere, project_on
from tests.support.projects import landed, reaches
from tests.support.repos import git
from tests.support.rig import merged
from tests.support.scripted_model import ScriptedModel, offered_tools

pytestmark = [pytest.mark.agents, pytest.mark.timeout(300)]
CARD, TITLE = "BOARD-1", "Write the greeting"
END = {"text": "Finished."}


def call(tool, **arguments):
    return {"tool": f"lorenz_{tool}", "arguments": arguments}


@pytest.fixture
def serve(make_rig):
    with ExitStack() as stack:

        def serve(place, scripts, config):
            model = stack.enter_context(ScriptedModel(scripts))
            agents = {family: {"bridge_command": published.command(family)} for family in ("claude", "codex")}

            def environment(home):
                return published.environment("claude", home, model.url) | published.environment(
                    "codex", home, model.url
                )

            rig = project_on(place, make_rig, stack, merged({"agents": agents}, config), environment)
            rig.model = model
            rig.issue(1, title=TITLE)
            stack.callback(lambda: print(rig.trace(CARD)[-8000:]))
            rig.serve()
            return rig

        yield serve


def sent_by(rig, family):
    """Its requests to the model. Each holds its whole conversation so far."""
    field = "messages" if family == "claude" else "input"
    return [request for request in rig.model.requests if request.get("tools") and field in request]


def lorenz_tools(request):
    return {name.rpartition("lorenz_")[2] for name in offered_tools(request)} & {"submit", "ask", "split", "verdict"}


def is_in_order(request, *texts):
    conversation = json.dumps(request.get("messages") or request["input"])
    places = [conversation.find(text) for text in texts]
    return -1 not in places and places == sorted(places)


@everywhere
def test_claude_writes_codex_objects_claude_mends_it_in_the_same_conversation_and_it_lands(serve, place, tmp_path):
    objection, first_draft = "greeting:1 lacks a letter.", "echo Helo > greeting; touch build.log"
    scripts = {  # The first that a message holds counts. The reviewer's has the diff, and the title too.
        "+Helo": [
            {"shell": "echo checkout has $(cat greeting)"},
            call("verdict", verdict="changes", notes=objection),
            END,
        ],
        "+Hello": [call("verdict", verdict="approve", notes="It is spelled right."), END],
        objection: [{"shell": "sed -i s/Helo/Hello/ greeting"}, call("submit", summary="Mended it."), END],
        TITLE: [{"shell": first_draft}, call("submit", summary="Wrote it."), END],
    }
    hooks = {"verify": f'test -s greeting && echo "$PWD $(cat greeting)" >> {tmp_path}/checks'}
    config = {"agent": {"kind": "claude"}, "review": {"agent": "codex"}, "hooks": hooks}
    rig = serve(place, scripts, config | {"sandbox": {"write": [str(tmp_path)]}})

    assert landed(rig, CARD, seconds=240) == ["greeting"]
    assert git(rig.repo, "show", "main:greeting") == "Hello"
    runs = sorted(rig.runs(), key=lambda run: run["id"])
    assert [(run["agent_kind"], run["outcome"]) for run in runs] == [("claude", "success"), ("codex", "success")] * 2
    assert rig.logged("review_verdict") == [f"{CARD} changes", f"{CARD} approve"]
    assert all(rig.card(CARD).count(text) == 1 for text in ("Wrote it.", objection, "Mended it.", "spelled right"))

    author, reviewer = sent_by(rig, "claude"), sent_by(rig, "codex")
    assert is_in_order(author[-1], TITLE, first_draft, "Wrote it.", objection, "Mended it.")
    assert is_in_order(reviewer[1], "You are reviewing work", TITLE, "Wrote it.", "+Helo", "checkout has Helo")
    assert first_draft not in json.dumps(reviewer)
    assert (lorenz_tools(author[-1]), lorenz_tools(reviewer[-1])) == ({"submit", "ask", "split"}, {"verdict"})

    # The ignored file may have helped the author's check, so the queue made its own.
    assert rig.logged("merge_check_passed") == [f"{CARD} on main"]
    assert (tmp_path / "checks").read_text().splitlines()[-1] == f"{rig.work_root}/lorenz-landing Hello"


@pytest.mark.parametrize("family", ["claude", "codex"])
def test_a_question_ends_the_run_and_its_answer_reopens_the_conversation(serve, family):
    """Under approval rules, which put each agent in its strictest mode."""
    question, answer = "In which language?", "In Welsh, please."
    scripts = {
        answer: [call("submit", summary="Nothing needs to change."), END],
        TITLE: [call("ask", question=question), END],
    }
    config = {"agent": {"kind": family}, "delivery": {"approval": "person"}, "approvals": {"deny": ["git push"]}}
    rig = serve("local", scripts, config)

    assert question in reaches(rig, CARD, "asking")["detail"] and question in rig.card(CARD)
    assert [run["outcome"] for run in rig.runs()] == ["success"]
    assert rig.run("say", CARD, answer).returncode == 0

    reaches(rig, CARD, "review")
    assert is_in_order(sent_by(rig, family)[-1], TITLE, question, "Finished.", answer, "Nothing needs to change.")
    assert len(rig.runs()) == 2 and not rig.logged("approval_waiting")
