"""A pull request in words, for the commands and the terminal view. Each function takes the API's `pull_request`."""

from collections.abc import Iterator

from lorenz.cli.text import Line, Span, cell
from lorenz.model.json_values import Json

MAX_CELL = 200  # Characters of one text from the forge.
CHECKS = {
    "none": ("no checks yet", "yellow"),
    "pending": ("checks running", "cyan"),
    "passed": ("checks passed", "green"),
    "failed": ("checks failed", "red"),
    "cancelled": ("checks cancelled", "yellow"),
}
CHECK_COLOURS = {"passed": "green", "failed": "red", "pending": "cyan"}


def pull_facts(pull: Json) -> Iterator[Span]:
    if pull["state"] != "open":
        yield pull["state"], "green" if pull["state"] == "merged" else "red"
        return
    yield _checks_fact(pull)
    if objectors := pull["changes_requested_by"]:
        yield f"changes requested by {_short(' and '.join(objectors))}", "red"
    if approvers := pull["approved_by"]:
        yield f"approved by {_short(' and '.join(approvers))}", "green"
    if pull["is_draft"]:
        yield "draft", "yellow"
    if pull["is_queued"]:
        yield "in the forge's queue", "cyan"


def _checks_fact(pull: Json) -> Span:
    if pull["is_outdated"]:
        return "checks are of another commit", "yellow"
    if pull["checks_verdict"] == "none" and pull["is_green"]:
        return "no checks expected", ""
    if would_waive_checks(pull):
        return "checks stuck", "red"
    return CHECKS[pull["checks_verdict"]]


def would_waive_checks(pull: Json) -> bool:
    """Whether to approve it now is to merge it without its checks."""
    is_current = pull["state"] == "open" and not pull["is_outdated"]
    return bool(is_current and pull["stall"] and pull["checks_verdict"] != "failed")


def pull_heading(pull: Json) -> Line:
    facts = [part for fact in pull_facts(pull) for part in ((", ", ""), fact)][1:]
    address = [(f"  {cell(pull['url'])}", "dim")] if pull["url"] else []
    return [(f"Pull request #{pull['number']}", "bold"), (": ", ""), *facts, *address]


def pull_lines(pull: Json) -> Iterator[Line]:
    """With each check and review, while it is open."""
    yield pull_heading(pull)
    if pull["state"] != "open":
        return
    for check in pull["checks"]:
        remarks = [_short(check["summary"])] if check["summary"].strip() else []
        remarks += [cell(check["url"])] if check["url"] and check["state"] != "passed" else []
        state = f"  {check['state']:<9}  ", CHECK_COLOURS.get(check["state"], "yellow")
        yield [state, (_short(check["name"]), ""), *((f"  {remark}", "dim") for remark in remarks)]
    if (more := pull["check_count"] - len(pull["checks"])) > 0:
        yield [(f"  and {more} more check{'s' * (more > 1)}", "dim")]
    for review in pull["reviews"]:
        author = _short(review["author"]), ""
        if review["verdict"] == "changes":
            yield [("  objects    ", "red"), author]
        elif review["author"] in pull["approved_by"]:
            yield [("  approves   ", "green"), author]
        else:
            yield [("  approved   ", "dim"), author, ("  earlier, which no longer counts", "dim")]


def forge_alert(error: str) -> Line:
    return [(f"The forge can't be read, so pull requests are as last seen: {cell(error)}", "red")]


def _short(text: str) -> str:
    text = cell(text)
    return text if len(text) <= MAX_CELL else f"{text[: MAX_CELL - 1]}…"
