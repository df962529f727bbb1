"""Landing work that was done on a real worker agent."""

from contextlib import ExitStack

from tests.support.places import project_on
from tests.support.projects import as_json, blocked_by, landed, printed, reaches


def test_a_chain_is_stacked_there_and_lands_in_order_with_one_check_there(make_rig):
    config = {"delivery": {"approval": "person"}, "hooks": {"verify": "test -e one"}}
    with ExitStack() as stack:
        rig = project_on("worker agent", make_rig, stack, config)
        first = rig.issue(1, "sh echo first > one; touch build.log", "submit")
        second = blocked_by(rig, first, 2, "sh cat one; touch two build.log", "submit")
        rig.serve()
        reaches(rig, first, "review")
        reaches(rig, second, "review")
        assert printed(rig, second) == ["first"]
        (slot,) = as_json(rig, "diff", second)["slots"]
        assert "b/two" in slot["patch"] and "b/one" not in slot["patch"]

        assert rig.run("land", second, first, seconds=90).returncode == 0
        assert landed(rig, first, second) == ["one", "two"]
        assert rig.logged("merge_check_passed") == [f"{first}, {second} on main"]
        assert f'"cwd":"{rig.work_root}/lorenz-landing"' in rig.trace(second)
