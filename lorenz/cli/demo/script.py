"""What the demo's agent does with a card, as its author or as its reviewer.

Each step is safe to repeat, since a retry starts from the top in the same workspace.
"""

import json
import re
import shlex
import tomllib
from contextlib import suppress
from pathlib import Path

from lorenz.cli.demo.session import Refused, Session
from lorenz.model.json_values import Json

SAMPLE = tomllib.loads(Path(__file__).with_name("sample.toml").read_text(encoding="utf-8"))
ID_PREFIX = "DEMO-"
PLAN = ("Read the code", "Write a test that fails", "Make it pass", "Commit and submit")
TESTS = "python3 -m unittest"
UNKNOWN_CARD = (
    "I am the demo's scripted agent and know only the sample cards, so I changed nothing. "
    "For a card of your own, run `lorenz demo --agent claude` (or `codex`, or `gemini`)."
)
UNKNOWN_REQUEST = "I am the demo's scripted agent and cannot follow new instructions, so this is the same work again."


def card_titled(title: str) -> Json | None:
    return next((card for card in SAMPLE["cards"] if card["title"] == title), None)


def follow(session: Session, issue: str, prompt: str) -> None:
    if "lorenz_verdict" in session.tool_names():
        _review(session, next((card for card in SAMPLE["cards"] if card["title"] in prompt), {}))
        return
    read = json.loads(session.tool("local_read_issue", issueId=issue))
    if not (card := card_titled(read["issue"]["title"])):
        _ask(session, UNKNOWN_CARD)
        return
    comments, other = str(read["comments"]), card.get("if_answer")
    if "question" in card and card["question"] not in comments:
        session.read(card["read"])
        _ask(session, card["question"])
        return
    if other:
        was_taken_before = other["summary"] in comments
        is_the_answer = other["word"] in prompt.replace(card["question"], "").lower()
        card = card | other if was_taken_before or is_the_answer else card
    if card["summary"] not in comments:
        _write(session, issue, card)
    elif "objection" in card and card["objection"]["notes"] in prompt:
        _mend(session, issue, card["objection"])
    else:
        _catch_up_with_main(session, issue)


def _ask(session: Session, question: str) -> None:
    session.tool("lorenz_ask", question=question)
    session.say(question)


def _write(session: Session, issue: str, card: Json) -> None:
    session.say(f"*(Scripted agent: no model is involved.)* Starting on **{issue}**, with `{card['read']}`.\n\n")
    session.plan(PLAN, 0)
    session.tool("local_update_status", issueId=issue, status="In Progress")
    session.read(card["read"])
    session.say(card["thought"], "agent_thought_chunk")
    session.plan(PLAN, 1)
    session.edit(**card["test"])
    if not session.shell("Run the tests: the new one should fail", TESTS):
        session.say("The new test fails, as it should before the change.\n\n")
    session.plan(PLAN, 2)
    if "hasty" in card and card["fix"]["new"] not in Path(card["fix"]["path"]).read_text():
        session.edit(**card["hasty"])
        session.say("That should do it. I will submit without running the tests again.\n\n")
        with suppress(Refused):
            session.tool("lorenz_submit", summary=card["summary"])
        session.say(f"{card['lesson']}\n\n")
    session.edit(**card["fix"])
    session.plan(PLAN, 3)
    _submit(session, f"{issue}: {card['title']}", card["summary"])
    session.plan(PLAN, 4)


def _mend(session: Session, issue: str, objection: Json) -> None:
    session.say("The reviewer is right. I will add a test for that, and mend it.\n\n")
    session.edit(**objection["test"])
    session.edit(**objection["fix"])
    _submit(session, f"{issue}: Mend what the reviewer found", objection["summary"])


def _catch_up_with_main(session: Session, issue: str) -> None:
    if session.shell("Merge today's main", "git merge --no-edit origin/main"):
        _submit(session, issue, UNKNOWN_REQUEST)
        return
    path = SAMPLE["conflict"]["path"]
    session.read(path)
    session.say("Another card has changed the same line. Both changes are wanted, so I will combine them.\n\n")
    if marked := re.search(r"^<{7} .*^>{7} [^\n]*\n", Path(path).read_text(), re.MULTILINE | re.DOTALL):
        session.edit(**SAMPLE["conflict"], old=marked[0])
    _submit(
        session, f"{issue}: Merge main", f"Merged main, and resolved the conflict in `{path}` to keep both changes."
    )


def _submit(session: Session, subject: str, summary: str) -> None:
    if not session.shell("Run the tests", TESTS):
        raise RuntimeError("the tests still fail after the scripted change")
    session.shell("Commit", f"git add -A && {{ git diff --cached --quiet || git commit -qm {shlex.quote(subject)}; }}")
    session.tool("lorenz_submit", summary=summary)
    session.say(f"### Submitted\n\n{summary}\n")


def _review(session: Session, card: Json) -> None:
    session.say("*(Scripted reviewer: no model is involved.)*\n\n")
    objection = card.get("objection")
    if not session.shell("Review: run the tests", TESTS):
        verdict, notes = "changes", "The tests fail."
    elif objection and not session.shell("Review: try another case", f"python3 -c {shlex.quote(objection['probe'])}"):
        verdict, notes = "changes", objection["notes"]
    else:
        verdict, notes = "approve", "The tests pass."
    session.tool("lorenz_verdict", verdict=verdict, notes=notes)
    session.say(notes)
