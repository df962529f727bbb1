from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lorenz.coordinator.dispatch.gates import plan, unwanted
from lorenz.coordinator.dispatch.ranking import dispatch_order
from lorenz.coordinator.state import Polling, State, backoff_ms
from lorenz.model.daemon import Options
from lorenz.model.issue import Blocker
from lorenz.model.routing import agent_for, ensemble_size
from lorenz.model.settings import Routing, TrackerSettings
from tests.support import samples
from tests.support.world import PROJECT

NO_TASKS = State(options=Options(), project=PROJECT, incarnation="", workflow=samples.workflow())

STATES = ["Todo", " todo ", "In Progress", "Review", "Done", "DONE"]
LABELS = ["bug", "lorenz:", "lorenz:api", "lorenz: web", "lorenz:claude", "ensemble:3", "ensemble:0"]
issues = st.builds(
    samples.issue,
    name=st.from_regex(r"[A-Ca-c]{1,2}[-_][0-9]{1,3}", fullmatch=True),
    state=st.sampled_from(STATES),
    state_type=st.sampled_from(["unstarted", "started"]),
    priority=st.none() | st.integers(1, 4),
    created_at=st.none() | st.datetimes().map(lambda time: time.isoformat() + "Z"),
    labels=st.lists(st.sampled_from(LABELS), max_size=3).map(tuple),
    blockers=st.lists(st.builds(Blocker, state=st.none() | st.sampled_from(STATES)), max_size=2).map(tuple),
    assigned_to_worker=st.sampled_from([True, True, True, False]),
)
routings = st.builds(
    Routing,
    accept_unrouted=st.booleans(),
    only_routes=st.sampled_from([None, (), ("api", "web")]),
    required_labels=st.sampled_from([(), (), ("bug",), ("bug", "ensemble:3")]),
)


@given(issues, routings)
def test_an_issue_is_wanted_exactly_when_the_manual_says(issue, routing):
    routes = {label.partition(":")[2].strip() for label in issue.labels if label.startswith("lorenz:")}
    served = {"api", "web", "claude"} if routing.only_routes is None else {*routing.only_routes}
    expected = (
        issue.state.strip().lower() in ("todo", "in progress")
        and issue.assigned_to_worker
        and {*routing.required_labels} <= {*issue.labels}
        and (bool(routes & served) if routes else routing.accept_unrouted)
        and (issue.state_type != "unstarted" or all(each.state in ("Done", "DONE") for each in issue.blockers))
    )
    refusal = unwanted(NO_TASKS, issue, TrackerSettings(provider="local", dispatch=routing))
    assert (refusal is None) == expected
    assert expected or (refusal.detail and refusal.fix)


@given(st.lists(issues, max_size=12, unique_by=lambda issue: issue.id), st.integers(1, 6), st.integers(1, 3))
def test_a_plan_fills_the_caps_without_passing_them_and_explains_the_rest(board, cap, todo_cap):
    workflow = samples.workflow(max_concurrent_agents=cap, by_state={"todo": samples.profile(state_cap=todo_cap)})
    polling = Polling(candidates={issue.id: issue for issue in sorted(board, key=dispatch_order)})
    started = Counter()
    steps = list(plan(State(options=Options(), project=PROJECT, incarnation="", workflow=workflow, polling=polling), 0))
    assert [issue.id for issue, _, _ in steps] == list(polling.candidates)
    for issue, slots, refusal in steps:
        state = issue.state.strip().lower()
        room = min(cap - started.total(), todo_cap - started["todo"] if state == "todo" else cap)
        wanted = 0 if unwanted(NO_TASKS, issue, workflow.tracker) else 3 if "ensemble:3" in issue.labels else 1
        assert slots == list(range(min(room, wanted)))
        assert bool(slots) != bool(refusal)
        if wanted and refusal:
            assert refusal.reason == ("global_concurrency_cap" if started.total() == cap else "local_concurrency_cap")
        started[state] += len(slots)


@given(st.lists(issues, max_size=10, unique_by=lambda issue: issue.id), st.randoms(use_true_random=False))
def test_the_order_is_by_priority_then_age_whatever_order_the_tracker_used(board, random):
    ordered = sorted(board, key=dispatch_order)
    assert sorted(random.sample(board, len(board)), key=dispatch_order) == ordered
    for first, second in pairwise(ordered):
        assert (first.priority or 9) <= (second.priority or 9)
        if first.priority == second.priority:
            assert (first.created_at or "never")[:19] <= (second.created_at or "never")[:19]


def test_identifiers_sort_as_locale_text():
    names = ["A_1", "a-1", "A-1", "A-10", "A-2", "A1", "é-1", "F-1"]
    assert [issue.id for issue in sorted(map(samples.issue, reversed(names)), key=dispatch_order)] == names


def test_age_is_compared_across_time_zones():
    earlier = samples.issue("B", created_at="2026-01-01T12:00:00.000+0500")
    assert dispatch_order(earlier) < dispatch_order(samples.issue("A", created_at="2026-01-01T08:00:00Z"))


@given(st.integers(1, 40) | st.integers(1, 10**9), st.integers(1, 604_800_000))
def test_the_backoff_doubles_from_ten_seconds_up_to_its_limit(attempt, limit):
    assert backoff_ms(1, limit) == min(10_000, limit)
    assert backoff_ms(attempt + 1, limit) == min(2 * backoff_ms(attempt, limit), limit)


@pytest.mark.parametrize(
    ("labels", "kind", "size"),
    [
        ((), "codex", 1),
        (("lorenz:claude", "ensemble:2", "ensemble:5"), "claude", 2),
        (("lorenz:claude", "lorenz:codex", "ensemble:101", "ensemble:4"), "codex", 4),
    ],
)
def test_labels_pick_the_agent_and_the_ensemble(labels, kind, size):
    issue, workflow = samples.issue(labels=labels), samples.workflow()
    assert (agent_for(issue, workflow).kind, ensemble_size(issue, workflow)) == (kind, size)


def test_an_archived_issue_is_not_said_to_be_someone_else_s():
    archived = samples.issue("ENG-1", assigned_to_worker=False, archived=True)
    assert unwanted(NO_TASKS, archived, TrackerSettings(provider="linear")).detail == "it is archived"
