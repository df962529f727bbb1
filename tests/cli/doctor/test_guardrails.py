import json

import pytest

from tests.support.repos import make_repo


@pytest.mark.landlock
def test_doctor_names_a_dollar_cap_that_cannot_be_measured_and_a_wrong_base(make_rig):
    def faults():
        checks = json.loads(rig.run("doctor", "--json").stdout)["checks"]
        return {check["id"]: check["status"] for check in checks if check["status"] != "ok"}

    rig = make_rig({"budget": {"daily_usd": 5}, "workspace": {"repo": "app", "base": "mian"}})
    make_repo(rig.root / "app")
    assert faults() == {"budget_cost_probe": "warning", "workspace_repo": "error"}
    priced = {"probe": {"prices": {"input": 1, "output": 2}}}
    rig.configure({"budget": {"daily_usd": 5}, "workspace": {"repo": "app", "base": "main"}, "agents": priced})
    assert faults() == {}
