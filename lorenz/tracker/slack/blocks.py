"""Block Kit: the workpad and the Details modal. Pure."""

import re
from typing import Any

from lorenz.tracker.chat.fold import Reading
from lorenz.tracker.chat.posts import WORKPAD, Post
from lorenz.tracker.chat.text import CLIPPED, clip
from lorenz.tracker.slack.messages import as_typed, escaped, without_broadcasts

Block = dict[str, Any]
DETAILS, CANCEL, REFRESH = "lorenz_details", "lorenz_cancel", "lorenz_modal_refresh"
PART_LIMIT, WORKPAD_LIMIT, SECTION_LIMIT = 2000, 2800, 3000
TEXT_BYTES = 4000  # `chat.update` counts the bytes of `text`, and the characters of blocks.


def workpad_parts(plan: str, note: str) -> dict[str, str]:
    plan = clip(without_broadcasts(plan.strip()), PART_LIMIT)
    note = clip(without_broadcasts(note.strip()), min(PART_LIMIT, WORKPAD_LIMIT - len(plan)))
    return {name: text for name, text in (("plan", plan), ("note", note)) if text}


def workpad_text(parts: dict[str, Any]) -> str:
    return "\n\n".join(("Lorenz workpad", *(str(parts[name]) for name in ("plan", "note") if name in parts)))


def within_bytes(text: str) -> str:
    """Shortens the fallback text of a message whose blocks have the whole text."""
    if len(encoded := text.encode()) <= TEXT_BYTES:
        return text
    return encoded[: TEXT_BYTES - len(CLIPPED.encode())].decode(errors="ignore") + CLIPPED


def unclipped(post: Post) -> str:
    """The whole text of a message that Lorenz posted."""
    is_clipped_workpad = post.record == WORKPAD and post.words.endswith(CLIPPED)
    return as_typed(workpad_text(post.payload)) if is_clipped_workpad else post.words


def workpad(issue_id: str, parts: dict[str, str], with_buttons: bool) -> list[Block]:
    blocks = [_section("*Lorenz workpad*")]
    if "plan" in parts:
        blocks.append(_section(parts["plan"]))
    if "note" in parts:
        blocks.append({"type": "context", "elements": [_markdown(parts["note"])]})
    if with_buttons:
        confirm = {
            "title": _plain("Cancel this issue?"),
            "text": _plain("Its agent is stopped. Mention the bot in the thread to reopen it."),
            "confirm": _plain("Cancel the issue"),
            "deny": _plain("Keep going"),
        }
        cancel = _button(CANCEL, "Cancel", issue_id) | {"style": "danger", "confirm": confirm}
        buttons = [_button(DETAILS, "Details", issue_id), cancel]
        blocks.append({"type": "actions", "block_id": "lorenz_workpad_actions", "elements": buttons})
    return blocks


def details(issue_id: str, reading: Reading) -> Block:
    pad = reading.workpad.payload if reading.workpad else {}
    steps = (
        f"• <!date^{step.id.partition('.')[0]}^{{date_short}} {{time}}|{step.id}> {escaped(step.state)}"
        + (f" by <@{step.actor}>" if step.actor else "")
        for step in reading.transitions[-10:]
    )
    own = (unclipped(post) for post in reading.replies if post.source == "lorenz")
    links = list(dict.fromkeys(link for text in own for link in re.findall(r"https?://[^\s<>|]+", text)))
    sections = {
        "Status": escaped(reading.state),
        "Request": escaped("\n".join(reading.request.words.splitlines()[:6])),
        "History": "\n".join(steps),
        "Plan": pad.get("plan"),
        "Note": pad.get("note"),
        "Links": "\n".join(f"• <{escaped(link)}>" for link in links[-5:]),
    }
    blocks = [_section(f"*{title}*\n{text}") for title, text in sections.items() if text]
    return _modal([*blocks, {"type": "actions", "elements": [_button(REFRESH, "Refresh", issue_id)]}])


def notice(text: str) -> Block:
    return _modal([_section(escaped(text))])


def _modal(blocks: list[Block]) -> Block:
    return {"type": "modal", "callback_id": "lorenz_session", "title": _plain("Lorenz"), "blocks": blocks}


def _section(text: str) -> Block:
    return {"type": "section", "text": _markdown(text)}


def _markdown(text: str) -> Block:
    # Unless it is verbatim, Slack turns a plain @here in a block back into a ping.
    return {"type": "mrkdwn", "text": clip(without_broadcasts(text), SECTION_LIMIT), "verbatim": True}


def _plain(text: str) -> Block:
    return {"type": "plain_text", "text": text}


def _button(action: str, label: str, issue_id: str) -> Block:
    return {"type": "button", "action_id": action, "text": _plain(label), "value": issue_id}
