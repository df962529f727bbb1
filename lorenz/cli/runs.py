"""`lorenz runs`: history from the daemon or, when none runs, from its ledger."""

from collections.abc import Iterator
from typing import Any

import click

from lorenz.cli.options import control_options, number_option
from lorenz.cli.target import ADDRESS, Target
from lorenz.cli.text import cell, clock, echo_json, span, table
from lorenz.ledger.schema import LedgerError
from lorenz.model.json_values import Json
from lorenz.model.time import iso, now_ms
from lorenz.web.views.since import InvalidSince, parse_since


def _as_moment(_context: click.Context, _parameter: click.Parameter, text: str | None) -> str | None:
    """Here, since a date is meant in this machine's zone, which may not be the daemon's."""
    try:
        return None if text is None else iso(parse_since(text, now_ms(), None))
    except InvalidSince as error:
        raise click.ClickException(f"--since {error}") from None


@click.command()
@click.option("--issue", metavar="ID", help="Only this issue's runs.")
@click.option("--failed", is_flag=True, help="Only failed and stalled runs.")
@click.option("--agent", metavar="KIND", help="Only this agent's runs, or landings.")
@click.option("--since", metavar="WHEN", callback=_as_moment, help="Such as 12h, 2d, 2026-12-30 or 2026-12-30T18:00.")
@click.option("--outcomes", is_flag=True, help="The issues that landed, with their rounds, time and cost.")
@click.option("--cost", is_flag=True, help="Tokens and cost, by agent.")
@click.option("--retries", is_flag=True, help="The issues that were retried.")
@click.option("--id", metavar="RUN", help="One run in full.")
@number_option("--limit", "How many runs or landings to list: 20 by default, 200 at most.", least=1)
@control_options
def runs(as_json: bool, **parameters: Any) -> None:
    """Show live and past runs, or what has landed. It needs no running daemon."""
    others = [name for name in ("failed", "cost", "retries", "id") if parameters[name]]
    if parameters["outcomes"] and others:
        raise click.UsageError(f"--outcomes is about whole issues, and does not combine with --{others[0]}.")
    query = {name: str(value).strip() for name, value in parameters.items() if value and name not in ADDRESS}
    try:
        view = Target(parameters).source().runs(query)
    except LedgerError as error:
        raise click.ClickException(str(error)) from None
    # A daemon that knows these options names `since` in every reply. Another would ignore them.
    if "since" not in view and (ignored := [name for name in ("outcomes", "agent", "since") if name in query]):
        raise click.ClickException(f"The running daemon is too old for --{ignored[0]}. Run `lorenz restart` first.")
    if as_json:
        echo_json(view)
    else:
        click.echo("\n".join(RENDERERS[view["view"]](view)))


def _history(view: Json) -> Iterator[str]:
    yield "Run History"
    yield _pairs(**view["summary"])
    yield ""
    yield table(
        ("ID", "ISSUE", "AGENT", "OUTCOME", "ATTEMPT", "TURNS", "TOKENS", "DURATION", "SESSION", "MODEL"),
        [
            (*_heading(run), run["retry_attempt"], run["turn_count"], _tokens(run), _duration(run), *_agent(run))
            for run in view["runs"]
        ],
    )


def _cost(view: Json) -> Iterator[str]:
    counts = ("run_count", "completed_count", "input_tokens", "output_tokens", "total_tokens")
    yield "Cost Summary"
    yield table(
        ("AGENT", "RUNS", "DONE", "INPUT", "OUTPUT", "TOTAL", "AVG/RUN", "USD"),
        [
            (
                agent["agent_kind"],
                *(agent[name] for name in counts),
                round(agent["average_total_tokens_per_run"]),
                _usd(agent["estimated_cost_usd"]),
            )
            for agent in view["summary"]["by_agent"]
        ],
    )
    if unpriced := view["summary"]["totals"].get("unpriced_runs"):
        yield f"USD leaves out {_counted(unpriced, 'run')} with tokens and no price."
    yield "\nTop Runs"
    yield table(
        ("ID", "ISSUE", "AGENT", "OUTCOME", "TOKENS"),
        [(*_heading(run), _tokens(run)) for run in view["summary"]["top_runs"]],
    )


def _retries(view: Json) -> Iterator[str]:
    names = ("issue_identifier", "attempts", "latest_outcome", "total_tokens", "latest_run_id", "latest_failure_reason")
    yield "Retry Summary"
    yield table(
        ("ISSUE", "ATTEMPTS", "LATEST", "TOKENS", "RUN ID", "FAILURE"),
        [[issue[name] for name in names] for issue in view["issues"]],
    )


def _one(view: Json) -> Iterator[str]:
    run = view["run"]
    yield f"Run {run['id']}"
    yield _pairs(issue=run["issue_identifier"], agent=_who(run), outcome=run["outcome"], attempt=run["retry_attempt"])
    yield _pairs(duration=_duration(run), tokens=_tokens(run), turns=run["turn_count"])
    yield _pairs(session=run["session_id"], worker=run["worker_host"] or "local", model=run.get("model"))
    yield _pairs(workspace=run["workspace_path"])
    yield _pairs(last_event=run["last_event"], at=run["last_event_at"])
    yield _pairs(failure_reason=run["failure_reason"])
    yield _pairs(log_file=run["log_hints"]["lorenz_log_file"])
    if view["related_runs"]:
        yield "\nRelated runs"
        yield table(
            ("ID", "OUTCOME", "TOKENS", "STARTED"),
            [(other["id"], other["outcome"], _tokens(other), other["started_at"]) for other in view["related_runs"]],
        )


def _outcomes(view: Json) -> Iterator[str]:
    summary, landings = view["summary"], view["landings"]
    yield f"Outcomes since {clock(view['since'])}" if view["since"] else "Outcomes"
    if not summary["landed"]:
        yield "No issue landed in this selection."
        yield _not_landed(view["not_landed"])
        return
    yield _pairs(
        **dict(zip(("landed", "rounds", "median_time", "tokens", "usd", "usd_each"), _figures(summary), strict=True))
    )
    if summary["unpriced_runs"]:
        yield f"USD leaves out {_counted(summary['unpriced_runs'], 'run')} with tokens and no price."
    yield _not_landed(view["not_landed"])
    yield ""
    yield table(
        ("AGENT", "LANDED", "ROUNDS", "MEDIAN TIME", "TOKENS", "USD", "USD EACH"),
        [(agent["agent_kind"], *_figures(agent)) for agent in view["by_agent"]],
    )
    yield ""
    yield table(
        ("ISSUE", "AGENT", "LANDED", "ROUNDS", "RUNS", "TIME", "TOKENS", "USD", "TITLE"),
        [
            (
                *(each["issue_identifier"], each["agent_kind"], clock(each["landed_at"]), each["rounds"], each["runs"]),
                *(_span(each["time_to_land_ms"]), each["total_tokens"], _at_least(each), each["issue_title"]),
            )
            for each in landings
        ],
    )
    if earlier := summary["landed"] - len(landings):
        yield f"And {earlier} earlier, which the figures above include. --limit lists up to 200."


def _figures(landed: Json) -> tuple[object, ...]:
    return (
        *(landed["landed"], landed["rounds"], _span(landed["median_time_to_land_ms"]), landed["total_tokens"]),
        *(_at_least(landed), _at_least(landed, "cost_per_landing_usd")),
    )


def _not_landed(spend: Json) -> str:
    if not spend["runs"]:
        return "Nothing in this selection was spent on issues that have not landed."
    issues, runs = _counted(spend["issues"], "issue"), _counted(spend["runs"], "run")
    if spend["cost_usd"] is None and not spend["total_tokens"]:
        return f"Not counted here: {runs} went to {issues} not landed."
    cost = "" if spend["cost_usd"] is None else f"${_usd(spend['cost_usd'])}"
    unpriced = f", {spend['unpriced_runs']} of them with no price" if spend["unpriced_runs"] else ""
    amount = " and ".join(filter(None, (cost, spend["total_tokens"] and f"{spend['total_tokens']} tokens")))
    return f"Not counted here: {amount} went to {issues} not landed, in {runs}{unpriced}."


RENDERERS = {"runs": _history, "cost": _cost, "retries": _retries, "run": _one, "outcomes": _outcomes}


def _usd(dollars: float | None) -> str | None:
    return None if dollars is None else f"{dollars:.4f}"


def _at_least(spend: Json, field: str = "cost_usd") -> str | None:
    """With a plus if some of its runs have no price."""
    usd = _usd(spend[field])
    return f"{usd}+" if usd and spend["unpriced_runs"] else usd


def _span(ms: int | None) -> str | None:
    return None if ms is None else span(ms // 1000)


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _pairs(**values: object) -> str:
    return " ".join(f"{name}={cell(value)}" for name, value in values.items())


def _heading(run: Json) -> tuple[str, ...]:
    return run["id"], run["issue_identifier"], _who(run), run["outcome"]


def _who(run: Json) -> str:
    return f"{run['agent_kind']} (reviewer)" if run.get("role") == "reviewer" else str(run["agent_kind"])


def _agent(run: Json) -> tuple[str | None, ...]:
    return run["session_id"], run.get("model")  # A daemon of an earlier release may be answering.


def _tokens(run: Json) -> int:
    return int(run["tokens"]["total_tokens"])


def _duration(run: Json) -> str | None:
    ms = run["duration_ms"]
    if ms is None:
        return None
    return f"{ms}ms" if ms < 1000 else f"{ms // 1000}s"
