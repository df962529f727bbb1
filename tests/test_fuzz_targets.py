"""The fuzzers' own test."""

import sys

import pytest

from tests.support import fuzz_targets

pytestmark = pytest.mark.capped
# A function far into each target. Seeds that were refused before it would leave the fuzzer nothing to vary.
FUZZED = {
    "front_matter": "lorenz.workflow.yaml12.to_python",
    "workflow": "lorenz.workflow.template_checks.check_syntax",
    "hook_template": "lorenz.workflow.liquid_engine.render",
    "jinja_prompt": "lorenz.workflow.jinja_engine.render",
    "cards": "lorenz.tracker.local.card.with_status",
    "query": "lorenz.tracker.query.run",
    "acp": "lorenz.session.acp.policy.judge",
    "trace": "lorenz.ledger.traces.items.patch",
    "bus": "actors.wire.encode",
    "chat": "lorenz.tracker.chat.fold.fold",
    "approvals": "lorenz.session.acp.policy.judge",
    "markdown": "lorenz.tracker.jira.from_adf.from_adf",
    "adf": "lorenz.tracker.jira.from_adf.from_adf",
    "redaction": "lorenz.workflow.redaction.text",
}


@pytest.mark.parametrize("name", fuzz_targets.TARGETS)
def test_a_fuzzers_seeds_reach_the_code_that_it_is_for(name):
    target, reached = fuzz_targets.TARGETS[name], set()
    sys.setprofile(lambda frame, *_: reached.add(f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}"))
    try:
        for seed in target.seeds:
            target.run(seed)
    finally:
        sys.setprofile(None)
    assert FUZZED[name] in reached
