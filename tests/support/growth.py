"""Measures a real daemon at its usual size and at ten times that, and through a long soak. Linux only."""

import argparse
import asyncio
import json
import signal
import sqlite3
import statistics
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import psutil
from tornado.httpclient import HTTPRequest
from tornado.websocket import websocket_connect

from tests.support.rig import Rig, until

HISTORY_QUERIES = {
    "list": "runs",
    "cost": "runs?cost=1",
    "retries": "runs?retries=1",
    "failed": "runs?failed=1",
    "issue": "runs?issue=x-77",
    "page": "history?days=30",
    "page_of_all_time": "history",
    "search": "history?q=x-1999",
    "overview": "overview",
    "overview_search": "overview?q=x-1999",
}


def seconds_for(rig, path):
    def once():
        began = time.monotonic()
        assert rig.http(path)[0] == 200, path
        return time.monotonic() - began

    first = once()
    return max(first, statistics.median(once() for _ in range(3)))


def cpu_percent(rig, seconds=10):
    before = rig.cpu_s()
    time.sleep(seconds)
    return (rig.cpu_s() - before) / seconds * 100


def runs(lorenz, count):
    """Live runs whose agents wait."""
    with Rig(lorenz, {"agent": {"max_concurrent_agents": count}, "agents": {"stall_timeout_ms": 0}}) as rig:
        for number in range(1, count + 1):
            rig.issue(number, "sleep 9999")
        rig.start()
        prompts = until("all prompts", lambda: (all := rig.events("prompt"))[count - 1 :] and all, 900, 1)
        time.sleep(5)
        figures = {
            "start_s": max(prompt["t"] for prompt in prompts) - rig.started,
            "memory_mb": rig.pss_mb(),
            "cpu_percent": cpu_percent(rig),
            "state_s": seconds_for(rig, "/api/v1/state"),
            "extra_agents": len(rig.events("start")) - count,
        }
        began = time.monotonic()
        rig.daemon.terminate()
        return figures | {"exit_status": rig.daemon.wait(900), "stop_s": time.monotonic() - began}


def cards(lorenz, count):
    """A board that is nearly all finished, polled every second."""
    with Rig(lorenz, {"polling": {"interval_ms": 1000}}) as rig:
        for number in range(1, count):
            rig.issue(number, status="Done" if number % 10 else "Backlog")
        rig.issue(count, "sleep 9999")
        rig.start()
        first = until("a prompt", lambda: rig.events("prompt"), 300)[0]["t"] - rig.started
        time.sleep(5)
        return {"first_prompt_s": first, "cpu_percent": cpu_percent(rig), "memory_mb": rig.pss_mb()}


def history(lorenz, count):
    """Finished runs in the ledger: copies of a real one, five to an issue, ten minutes apart. Some were retries."""
    with Rig(lorenz, {"retention": {"history_days": 0}}) as rig:
        rig.issue(1, "usage 900 100", "done")
        rig.run("--once")
        with closing(sqlite3.connect(rig.state_folder / "ledger.db")) as ledger, ledger:
            ledger.execute(
                """WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
                INSERT INTO runs SELECT i, 'run-' || i, 'X-' || (i / 5), 'X-' || (i / 5), agent_kind, outcome,
                    iif(i < 500, i % 5, 0), started_at - i * 600000, ended_at - i * 600000,
                    input_tokens, output_tokens, total_tokens, cost_usd,
                    json_set(body, '$.id', 'run-' || i, '$.issue_id', 'X-' || (i / 5))
                FROM runs, n WHERE number = 1""",
                [count],
            )
        rig.run("--once", seconds=300)  # It indexes the copies' texts, as it does a real run's when that ends.
        rig.serve()
        figures = {"start_s": time.time() - rig.started}
        return figures | {f"{name}_s": seconds_for(rig, f"/api/v1/{query}") for name, query in HISTORY_QUERIES.items()}


def tasks(lorenz, count):
    """The whole of `lorenz list`, over copies of a real task."""
    figures = {}
    for phase, status in {"queued": "Todo", "review": "In Review", "closed": "Done"}.items():
        with Rig(lorenz, {"polling": {"interval_ms": 600_000}}) as rig:
            rig.issue(1, "usage 900 100", "done")
            rig.run("--once")
            copy_task(rig, count, phase, status)
            figures |= time_list(rig, count, f"{phase}_no_daemon")
            rig.serve()
            until("a poll", lambda: rig.state().get("poll", {}).get("last_poll_at"), 120, 1)
            time.sleep(5)
            figures |= time_list(rig, count, f"{phase}_daemon")
    return figures


def copy_task(rig, count, phase, status):
    """With their cards. The daemon is left paused, so that queued tasks stay queued."""
    with closing(sqlite3.connect(rig.state_folder / "ledger.db")) as ledger, ledger:
        ((body, finished_at),) = ledger.execute("SELECT body, finished_at FROM tasks")
        for number in range(1, count + 1):
            name = rig.issue(number, "usage 900 100", "done", status=status)
            task = json.loads(body.replace("BOARD-1", name).replace("Task 1", f"Task {number}"))
            task |= {"phase": phase, "issue": task["issue"] | {"state": status}, "handed_back": phase == "review"}
            row = name, name, finished_at if phase == "closed" else None, json.dumps(task)
            ledger.execute("REPLACE INTO tasks VALUES (?, ?, ?, ?)", row)
        ledger.execute("UPDATE state SET body = json_set(body, '$.paused', json('true')) WHERE section = 'totals'")


def time_list(rig, count, name):
    """Medians of 5."""

    def once(*flags):
        began = time.monotonic()
        with (rig.root / "list.out").open("wb") as output:
            subprocess.run([rig.lorenz, "list", *flags], cwd=rig.root, env=rig.env, stdout=output, check=True)
        return time.monotonic() - began

    figures = {
        f"{name}{suffix}_s": statistics.median(once(*flags) for _ in range(5))
        for suffix, flags in {"": (), "_json": ("--json",)}.items()
    }
    assert len(json.loads((rig.root / "list.out").read_bytes())["issues"]) == count
    return figures


def trace(lorenz, megabytes):
    """One issue's trace: a real run's, repeated."""
    with Rig(lorenz) as rig:
        name = rig.issue(1, *["stream 20", "work"] * 50, "done")
        rig.run("--once")
        sample = rig.trace(name).encode()
        with (rig.home / ".lorenz" / "issues" / name / "trace.jsonl").open("ab") as file:
            file.writelines([sample] * ((megabytes << 20) // len(sample)))
        rig.serve()
        return {"open_s": seconds_for(rig, f"/api/v1/issues/{name}/timeline"), "memory_mb": rig.pss_mb()}


def clients(lorenz, count):
    """WebSocket clients that follow the state, and one of ten agents that each stream 20 updates a second."""

    async def follow(rig, name):
        socket = await websocket_connect(HTTPRequest(f"ws://127.0.0.1:{rig.port}/ws", headers=rig.authorization()))
        await socket.write_message(json.dumps({"type": "subscribe", "issue": name}))
        while await socket.read_message() is not None:
            pass

    async def measure(rig, names):
        followers = [asyncio.create_task(follow(rig, names[number % 10])) for number in range(count)]
        figures = {"cpu_percent": await asyncio.to_thread(cpu_percent, rig), "memory_mb": rig.pss_mb()}
        figures["state_s"] = await asyncio.to_thread(seconds_for, rig, "/api/v1/state")
        return figures | {"dropped_clients": sum(follower.done() for follower in followers)}

    with Rig(lorenz) as rig:
        names = [rig.issue(number, "stream 9999 0.05") for number in range(1, 11)]
        rig.serve()
        until("ten agents", lambda: len(rig.events("prompt")) == 10, 60)
        return asyncio.run(measure(rig, names))


def soak(lorenz, count):
    """Issues taken to Done, 100 at a time. The services are measured after 500, and after each third of them."""
    figures, memory = {}, {}
    thirds = [round(count * part / 3, -2) for part in (1, 2, 3)]
    with Rig(lorenz) as rig:
        rig.serve()
        for done in range(100, count + 1, 100):
            names = [rig.issue(number, "stream 5", "usage 1 0", "done") for number in range(done - 99, done + 1)]
            until("the batch", lambda done=done: rig.state()["usage_totals"]["total_tokens"] == done, 300, 0.5)
            until("its cleanup", lambda: not list(rig.workspaces.glob("BOARD-*")), 60, 0.2)
            for name in names:
                (rig.board / f"{name}.md").unlink()
            if done in (500, *thirds):
                time.sleep(3)
                services = {name: psutil.Process(pid) for name, pid in rig.actors().items()}
                memory[done] = {name: each.memory_full_info().pss / 2**20 for name, each in services.items()}
                figures[f"memory_mb_at_{done}"] = sum(memory[done].values())
                figures[f"threads_at_{done}"] = sum(each.num_threads() for each in services.values())
                figures[f"descriptors_at_{done}"] = sum(each.num_fds() for each in services.values())
        growth = {name: last - memory[thirds[0]][name] for name, last in memory[thirds[-1]].items()}
        figures["growth_mb_after_first_third"] = sum(growth.values())
        figures |= {f"growth_mb_of_{name}": grown for name, grown in growth.items()}
        return figures | {"runs_a_second": count / (time.time() - rig.started)}


SIZES = {
    runs: (100, 1000),
    cards: (10_000, 100_000),
    history: (10_000, 100_000),
    tasks: (10_000,),
    trace: (100, 1000),
    clients: (5, 50),
    soak: (15_000,),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="scripts/growth", description=__doc__)
    parser.add_argument("--only", default=",".join(scenario.__name__ for scenario in SIZES))
    parser.add_argument("--lorenz", default=str(Path(sys.executable).with_name("lorenz")))
    parser.add_argument("--size", type=int, help="in place of each case's own sizes")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # So that the rig ends what it started.
    for scenario, sizes in SIZES.items():
        for size in ([options.size] if options.size else sizes) if scenario.__name__ in options.only.split(",") else ():
            figures = {name: round(value, 3) for name, value in scenario(options.lorenz, size).items()}
            print(f"{scenario.__name__:8}{size:>7}", json.dumps(figures), flush=True)
