"""`lorenz land`: approve submitted work, and follow it until it is on the base or has stopped short of that."""

import time
from collections.abc import Container

import click

from lorenz.cli.client import ApiError
from lorenz.cli.options import number_option
from lorenz.cli.pulls import forge_alert
from lorenz.cli.styled import NAMES_SHOWN, echo_lines
from lorenz.cli.target import Target, issues_argument, operator_command
from lorenz.cli.text import Line, cell, echo_json
from lorenz.model.json_values import Json
from lorenz.model.routing import MAX_ENSEMBLE

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.1, 1.0
OUTAGE_SECONDS = 60  # How long the daemon may be away, as during a restart.
ON_ITS_WAY = ("landing", "working", "checking")  # An approved task's run or review may not have ended yet.
COLOURS = {"approved": "cyan", "landed": "green", "held": "yellow", "refused": "red", "not_landed": "red"}
GOES_ON = "What is approved stays approved, and `lorenz list` shows how far it has got."
WAITS_FOR_CI = "A pull request is merged once its checks have passed. Ctrl-C ends the wait, and the landing goes on."


@operator_command
@issues_argument
@click.option("--all", "everything", is_flag=True, help="All the work that waits for review.")
@number_option("--slot", "The slot of an ensemble whose work is to land.", most=MAX_ENSEMBLE - 1)
@click.option("--commit", metavar="HASH", help="Approve nothing unless this is the submitted commit.")
@click.option("--no-wait", is_flag=True, help="Return once the work is approved.")
def land(
    target: Target,
    as_json: bool,
    issues: tuple[str, ...],
    everything: bool,
    slot: int | None,
    commit: str | None,
    no_wait: bool,
) -> int:
    """Approve the commits that the ISSUEs submitted, and wait until they have landed.

    A pull request first waits for its checks. It exits with 1 unless all have landed.
    Ctrl-C ends the wait, and the landing goes on.
    """
    if bool(issues) == everything:
        raise click.UsageError("Name the issues to land, or give --all. `lorenz list` shows what waits.")
    request = {"issues": issues, "all": everything, "slot": slot, "commit": commit}
    progress = Progress(target.connect().post("/api/v1/land", request)["issues"], is_shown=not as_json)
    if not no_wait:
        try:
            _follow(target, progress)
        except KeyboardInterrupt:
            click.echo(f"\nStopped waiting. {GOES_ON}", err=True, nl=False)
            raise
    results = [*progress.results.values()]
    ok = all(each["outcome"] in ("approved", "landed") for each in results)
    if as_json:
        echo_json({"ok": ok, "issues": results})
        return 0 if ok else 1
    if results[1:] and not no_wait:
        others = [cell(each["identifier"]) for each in results if each["outcome"] != "landed"]
        rest = f" Not landed: {', '.join(others)}." if others else ""
        click.echo(f"{len(results) - len(others)} of {len(results)} landed.{rest}")
    tasks = _tasks(target)["issues"] if everything else ()
    in_review = (task for task in tasks if task["can_land"] and task["phase"] == "review")
    if left := [cell(task["identifier"]) for task in in_review if task["id"] not in progress.results]:
        click.echo(
            f"Still in review: {', '.join(left)}. Work that changes nothing, or was not submitted, lands only by name."
        )
    elif not results:
        click.echo("No work waits for review.")
    return 0 if ok else 1


class Progress:
    """Each issue's latest result, which is printed when it changes."""

    def __init__(self, results: list[Json], is_shown: bool) -> None:
        self.results: dict[str, Json] = {}
        self._is_shown = is_shown
        self._said: list[Line] = []
        self.update(results)

    def update(self, results: list[Json], slow: Container[str] = ()) -> None:
        """`slow` has the ids of the issues at a step that takes long. Of many issues, only those get a line."""
        news: dict[tuple[str, str], list[str]] = {}  # The issues of a batch share a line.
        for result in (each for each in results if each != self.results.get(each["id"])):
            is_first = result["id"] not in self.results
            self.results[result["id"]] = result
            outcome, message = result["outcome"], cell(result["message"])
            if address := result.get("pull_request_url"):
                message += f"  {cell(address)}"
            if outcome == "approved" and is_first:
                message = message if len(results) == 1 else ""
            elif outcome == "approved" and len(self.results) > 1 and result["id"] not in slow:
                continue
            news.setdefault((outcome, message), []).append(cell(result["identifier"]))
        for (outcome, message), names in news.items() if self._is_shown else ():
            more = f" and {len(names) - NAMES_SHOWN} more" if names[NAMES_SHOWN:] and outcome == "approved" else ""
            who, label = ", ".join(names[:NAMES_SHOWN] if more else names) + more, outcome.replace("_", " ")
            echo_lines([[(f"{label:<10}  ", COLOURS[outcome]), (who, "bold"), (f"  {message}".rstrip(), "")]])

    def say_once(self, line: Line) -> None:
        if self._is_shown and line not in self._said:
            self._said.append(line)
            echo_lines([line])

    def under_way(self) -> list[Json]:
        return [each for each in self.results.values() if each["outcome"] == "approved"]


def _takes_long(task: Json) -> bool:
    return task["queue_stage"] == "checking" or bool(task.get("pull_request"))


def _follow(target: Target, progress: Progress) -> None:
    pause = FIRST_PAUSE_SECONDS
    while under_way := progress.under_way():
        time.sleep(pause)
        reply = _tasks(target)
        tasks = {task["id"]: task for task in reply["issues"]}
        slow = {key for key, task in tasks.items() if _takes_long(task)}
        progress.update([result | outcome_of(tasks.get(result["id"])) for result in under_way], slow)
        if any(_waits_for_ci(tasks[result["id"]]) for result in progress.under_way()):
            progress.say_once([(WAITS_FOR_CI, "dim")])
        if progress.under_way() and (error := reply.get("forge_error")):
            progress.say_once(forge_alert(error))
        pause = min(pause * 1.2, LONGEST_PAUSE_SECONDS)


def _waits_for_ci(task: Json) -> bool:
    pull = task.get("pull_request")
    if not pull or pull["state"] != "open":
        return False
    return not (pull["is_green"] or pull["stall"])


def _tasks(target: Target) -> Json:
    """It looks for the daemon anew each time, since a restart may change its address."""
    deadline = time.monotonic() + OUTAGE_SECONDS
    while True:
        try:
            return target.connect().tasks()
        except ApiError as error:
            if time.monotonic() > deadline:
                raise ApiError(error.code, f"{error.message}\n{GOES_ON}") from None
        time.sleep(LONGEST_PAUSE_SECONDS)


def outcome_of(task: Json | None) -> Json:
    """What has become of an approved task, going by its row in the list."""
    if task is None:
        return {"outcome": "not_landed", "message": "it is no longer among the tasks; `lorenz why` may say more"}
    pull = task.get("pull_request")
    return _outcome(task) | ({"pull_request_url": pull["url"]} if pull else {})


def _outcome(task: Json) -> Json:
    detail = task["detail"]
    only_the_move_failed = task["landed"] and task["obstacle"]  # Its code is on the base, and its issue is still open.
    if task["phase"] == "landed" or only_the_move_failed:
        return {"outcome": "landed", "message": detail, "landed": task["landed"]}
    if not task["approved_by"] and task["phase"] == "review":  # Its round may have been over between two looks.
        return {"outcome": "not_landed", "message": f"it needs a new approval: {detail}"}
    if not task["approved_by"] or task["phase"] not in ON_ITS_WAY:
        return {"outcome": "not_landed", "message": detail}
    if task["obstacle"]:
        return {
            "outcome": "held",
            "message": f"{detail.rstrip('.')}. It stays approved, and lands once that is cleared.",
        }
    return {"outcome": "approved", "message": detail}
