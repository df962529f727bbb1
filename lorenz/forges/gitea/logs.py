"""The log of a job of Gitea Actions. Other CI reports only a status, with a link to a site of its own."""

import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from lorenz.forges.gitea.records import Job, Run, parse
from lorenz.model.json_values import dig
from lorenz.remote.gitea import PAGE_SIZE, Api
from lorenz.remote.http import segment
from lorenz.remote.paging import Page, all_pages
from lorenz.sdk import ForgeCheck, ForgeError

MAX_BYTES = 2 << 20
NOT_OFFERED = (403, 404)  # The route is missing on an older server and on Forgejo, or is closed to this account.
_JOB_PAGE = re.compile(r"[^?#]*/actions/runs/(?P<run>\d+)/jobs/\d+")
_TIME = re.compile(r"^\d{4}-\d\d-\d\dT[\d:.]+Z ?", re.M)


def log_of(api: Api, check: ForgeCheck) -> str | None:
    job = _job_of(api, check)
    if not job:
        return None
    reply = api.request(
        "GET",
        api.below(f"actions/jobs/{job.id}/logs"),
        headers={"Range": f"bytes=-{MAX_BYTES}", "Accept": "text/plain", "Accept-Encoding": "identity"},
        accept=(*NOT_OFFERED, 416),  # 416: it is empty.
        expect_json=False,
    )
    if reply.status >= 400:
        return None
    if not reply.headers.get("Content-Type", "").startswith("text/plain"):
        fix = "Check whether a proxy or a sign-in page answers in Gitea's place."
        raise ForgeError(f"gitea api: the log of job {job.id} did not come as text. {fix}")
    end = reply.content[-MAX_BYTES:]
    if len(end) == MAX_BYTES:  # From the start of a line, since half of a secret would not be recognised.
        end = end.partition(b"\n")[2]
    return api.redact(_TIME.sub("", end.decode(errors="replace"))) or None


def may_list_runs(api: Api) -> bool:
    return api.get("actions/runs", accept=NOT_OFFERED, limit=1, page=1).status == 200


def _job_of(api: Api, check: ForgeCheck) -> Job | None:
    """The check's link only serves to recognise the job: nothing is fetched from it."""
    link = _JOB_PAGE.fullmatch(check.url or "")
    if not link:
        return None
    for run in _possible_runs(api, int(link["run"]), commit=check.id.partition(":")[0]):
        for job in parse(_rows(api, f"actions/runs/{segment(run)}/jobs", "jobs"), list[Job]):
            if urlsplit(job.html_url).path == urlsplit(link[0]).path:
                return job
    return None


def _possible_runs(api: Api, linked: int, commit: str) -> Iterator[int]:
    """The API takes a run's id. Gitea 1.25 links to its number instead, and lists runs only for their owner."""
    yield linked
    yield from (run.id for run in parse(_rows(api, "actions/runs", "workflow_runs", head_sha=commit), list[Run]))


def _rows(api: Api, path: str, field: str, **params: str) -> list[object]:
    """Unlike the other lists, those of Actions are a field of a record."""
    count = 0

    def fetch(cursor: str | None) -> Page:
        nonlocal count
        number = int(cursor or 1)
        reply = api.get(path, NOT_OFFERED, limit=PAGE_SIZE, page=number, **params)
        if reply.status in NOT_OFFERED:
            return Page((), False)
        total, rows = parse((dig(reply.data, "total_count"), dig(reply.data, field) or []), tuple[int, list[object]])
        count += len(rows)
        return Page(rows, bool(rows) and count < total, str(number + 1))

    return all_pages("gitea", path, fetch)
