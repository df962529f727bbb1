"""A night's work on a small project, for screenshots. The daemon is real, and its agents are scripted."""

import json
import random

from lorenz.model.runs import Ending, Progress, Usage
from lorenz.model.state_paths import StatePaths
from lorenz.model.time import now_ms
from tests.support.projects import listed, reaches
from tests.support.records import landed_task, run_record, write_landings, write_ledger
from tests.support.repos import git, make_repo
from tests.support.rig import until
from tests.support.stage import cost, edit, plan, say, stage_agent, tool

HOUR = 3_600_000
VERBS = ("Add tests for", "Speed up", "Fix time zones in", "Paginate", "Document", "Log slow queries in")
PARTS = ("the invoice export", "the audit log", "team invitations", "usage reports", "the search API", "refunds")
WEBHOOKS = '''"""Sends events to the addresses that customers have registered."""

import logging
from time import sleep

from shop.http import post
from shop.signing import signature

log = logging.getLogger(__name__)
TIMEOUT_SECONDS = 10


def headers(event, secret):
    return {"X-Event": event.kind, "X-Signature": signature(event.body, secret)}


def deliver(event, hook):
    response = post(hook.url, json=event.body, timeout=TIMEOUT_SECONDS)
    response.raise_for_status()
    log.info("delivered %s", event.id)


def deliver_all(event, hooks):
    for hook in hooks:
        if event.kind in hook.kinds:
            deliver(event, hook)
'''
RETRYING = WEBHOOKS.replace("TIMEOUT_SECONDS = 10\n", "TIMEOUT_SECONDS = 10\nMAX_ATTEMPTS = 5\n").replace(
    """    response = post(hook.url, json=event.body, timeout=TIMEOUT_SECONDS)
    response.raise_for_status()
    log.info("delivered %s", event.id)
""",
    '''    """A 4xx would only fail again, so it is not repeated."""
    for attempt in range(MAX_ATTEMPTS):
        response = post(hook.url, json=event.body, timeout=TIMEOUT_SECONDS)
        if response.status_code < 500:
            break
        sleep(2**attempt)
    response.raise_for_status()
    log.info("delivered %s at attempt %d", event.id, attempt + 1)
''',
)
CAPPED = RETRYING.replace("sleep(2**attempt)", "sleep(min(2**attempt, 8))")
WEBHOOK_TEST = """from shop.webhooks import deliver


def test_survives_a_503(receiver, event):
    receiver.answers(503, 503, 200)
    deliver(event, receiver.hook)
    assert receiver.calls == 3
"""
TOTALS = "def total(lines):\n    return sum(round(line.amount, 2) for line in lines)\n"
FILES = {
    "shop/webhooks.py": WEBHOOKS,
    "shop/totals.py": TOTALS,
    "docs/webhooks.md": "# Webhooks\n\nEach is sent once.\n",
}
STEPS = ("Reproduce the lost delivery", "Retry with backoff", "Run the whole suite")
DESCRIPTION = """A receiver that restarts loses the event: `deliver` gives up after one attempt.

- Retry on a 5xx, with backoff.
- Leave a 4xx alone."""
QUESTION = "Should the limit count attempts for each address, or for each account? Offices share one address."


def submit(summary, dollars):
    return [f"usage {int(dollars * 300_000)} {int(dollars * 9000)}", cost(dollars), f"submit {summary}"]


def webhooks(code, summary):
    return [
        *(plan(0, *STEPS), tool("Read shop/webhooks.py", WEBHOOKS, "read")),
        tool("pytest tests/test_webhooks.py", "FAILED test_survives_a_503 - HTTPError: 503\n1 failed", status="failed"),
        say("`deliver` gives up after **one** attempt, so a receiver that restarts loses the event."),
        *("sh mkdir -p tests", edit("shop/webhooks.py", code), edit("tests/test_webhooks.py", WEBHOOK_TEST)),
        edit("docs/webhooks.md", "# Webhooks\n\nEach is sent up to five times, until the receiver takes it.\n"),
        *(tool("pytest -q", "212 passed in 4.1s"), plan(3, *STEPS), *submit(summary, 0.84)),
    ]


def writes(path, lines, summary, dollars):
    return [edit(path, "".join(f"SETTING_{number} = {number}\n" for number in range(lines))), *submit(summary, dollars)]


CARDS = {  # The title, more front matter, and the agent's script.
    141: (
        "Fix rounding in invoice totals",
        "",
        [
            edit("shop/totals.py", "def total(lines):\n    return round(sum(line.amount for line in lines), 2)\n"),
            *submit("Totals are rounded once, after the sum, so an invoice no longer drifts by a cent.", 0.31),
        ],
    ),
    142: ("Retry webhook deliveries that fail", "", webhooks(RETRYING, "`deliver` retries a 5xx up to five times.")),
    143: (
        "Show failed deliveries to customers",
        "blocked_by: [BOARD-142]\n",
        writes(
            "shop/deliveries.py", 64, "A new page lists each hook's failed deliveries, with a button to resend.", 1.42
        ),
    ),
    144: ("Rate-limit the login endpoint", "", [cost(0.19), f"tool lorenz_ask {json.dumps({'question': QUESTION})}"]),
    145: ("Cache exchange rates for an hour", "", writes("shop/rates.py", 21, "Rates are cached for an hour.", 0.44)),
    146: ("Add a dark theme", "", [cost(0.27), "turn", say("The tokens are in place. Now the charts."), "wait end"]),
}
MORE_CARDS = {
    147: ("Upgrade the Postgres driver", "", [cost(0.38), "turn", "permission", "wait end"]),
    148: ("Move avatars to object storage", "", ["crash Error: the bucket 'avatars-staging' does not exist"]),
    149: (
        "Speed up the product search",
        'labels: ["ensemble:2"]\n',
        ["sh seq $((20 + RANDOM % 20)) > shop/index.txt", *submit("Search reads from an index.", 0.66)],
    ),
    150: ("Drop the legacy CSV importer", "", ["wait end"]),
}


def begin(rig):
    """Returns once the night is over, with work that waits for review and one change in the merge queue."""
    _write_history(rig)
    repo = make_repo(rig.root / "shop")
    for name, text in FILES.items():
        (repo / name).parent.mkdir(exist_ok=True)
        (repo / name).write_text(text)
    git(repo, "add", "-A")
    git(repo, "commit", "-m", "Start the shop")
    _configure(rig)
    _add(rig, CARDS)
    rig.serve()
    for number in (141, 142, 143, 145):
        reaches(rig, f"BOARD-{number}", "review")
    _configure(rig, {142: webhooks(CAPPED, "`deliver` retries a 5xx up to five times, and waits 8 s at most between.")})
    until("the reload", lambda: rig.logged("workflow_reloaded"))
    first, stacked = (listed(rig, name)["commit"] for name in ("BOARD-142", "BOARD-143"))
    rig.run("rework", "BOARD-142", "Cap the pause. After the last attempt it sleeps for **16 s**.")
    until("the second submission", lambda: reaches(rig, "BOARD-142", "review")["commit"] != first, 60)
    until("the restack", lambda: listed(rig, "BOARD-143")["commit"] != stacked, 60)
    rig.run("land", "BOARD-145", "--no-wait")


def add_trouble(rig):
    """A request for permission, a crash, an ensemble, a park and a malformed card."""
    _add(rig, MORE_CARDS)
    rig.save(rig.board / "BOARD-151.md", "---\nstatus: [\n---\n# Broken\n")
    reaches(rig, "BOARD-149", "review")
    reaches(rig, "BOARD-150", "working")
    rig.run("cancel", "BOARD-150")
    until("a request waits", lambda: rig.state()["approvals"])


def _add(rig, cards):
    for number, (title, front, _) in cards.items():
        body = DESCRIPTION if number == 142 else ""
        rig.save(rig.board / f"BOARD-{number}.md", f"---\nstatus: Todo\n{front}---\n# {title}\n\n{body}\n")


def _configure(rig, other_scripts=None):
    """The scripts are in the prompt, so that the cards read as a person's."""
    scripts = {number: script for number, (*_, script) in (CARDS | MORE_CARDS).items()} | (other_scripts or {})
    cases = "".join(
        f'{{% when "BOARD-{number}" %}}{{% raw %}}\n@probe id BOARD-{number}\n@probe '
        + "\n@probe ".join(script)
        + "\n{% endraw %}"
        for number, script in scripts.items()
    )
    verdict = json.dumps(
        {"verdict": "approve", "notes": "It does what the issue asks, and the tests cover it.", "slot": 1}
    )
    settings = {
        "polling": {"interval_ms": 500},
        "workspace": {"repo": str(rig.root / "shop")},
        "agent": {"kind": "claude", "max_concurrent_agents": 6},
        "agents": dict.fromkeys(("claude", "codex"), stage_agent(rig)),
        "approvals": {"ask": ["*rm -rf*"]},
        "hooks": {"verify": 'case "$PWD" in *lorenz-landing) sleep 600;; esac', "after_create": "touch .cache.log"},
        "delivery": {"via": "merge"},
        "review": {"agent": "codex", "prompt": f"@probe {cost(0.08)}\n@probe tool lorenz_verdict {verdict}"},
    }
    prompt = "Work on {{ issue.identifier }}: {{ issue.title }}.\n\n{{ issue.description }}\n\n"
    rig.configure(settings, f"{prompt}{{% case issue.identifier %}}{cases}{{% endcase %}}")


def _write_history(rig):
    state = rig.home / ".lorenz/state" / StatePaths(rig.workflow).key
    state.mkdir(0o700, parents=True)
    runs = list(_earlier_runs(now_ms()))
    latest = {run.issue_id: run for run in runs}.values()
    landed = [
        landed_task(run, run.ending.at + 60_000, sum(other.issue_id == run.issue_id for other in runs) - 1)
        for run in latest
        if run.ending.outcome == "success"
    ]
    write_landings(write_ledger(state / "ledger.db", runs), landed)


def _earlier_runs(now):
    dice = random.Random(7)
    ages = [dice.uniform(0.05, 24) for _ in range(45)] + [dice.uniform(24, 14 * 24) for _ in range(55)]
    for number, age in enumerate(sorted(ages, reverse=True)):
        issue, length, tokens = 60 + number * 3 // 4, dice.randint(240, 4000) * 1000, dice.randint(60, 900) * 1000
        end, outcome = now - int(age * HOUR), dice.choices(["success", "failed", "canceled"], [20, 2, 1])[0]
        usage = Usage(tokens - tokens // 20, tokens // 20, tokens, tokens * dice.uniform(2e-6, 4e-6))
        yield run_record(
            1001 + number,
            f"BOARD-{issue}",
            issue_id=f"BOARD-{issue}",
            issue_title=f"{VERBS[issue % 6]} {PARTS[(issue + issue // 6) % 6]}",
            agent_kind=dice.choice(["claude", "claude", "codex", "gemini"]),
            started_at=end - length,
            progress=Progress(usage=usage, turn_count=dice.randint(1, 4)),
            ending=Ending(outcome, end, "before_run hook failed: npm ci exited with 1" * (outcome == "failed") or None),
        )
