import json
import socket
from pathlib import Path
from unittest.mock import Mock, patch

import pytest

from lorenz.sdk import TrackerClient
from lorenz.tracker.local.client import LocalClient
from tests.support.projects import project
from tests.support.repos import git
from tests.support.rig import Rig, merged


def examine(rig, *arguments):
    ran = rig.run("doctor", "--json", *arguments)
    report = json.loads(ran.stdout)
    assert ran.returncode == (report["status"] == "error")
    return {check["id"]: f"{check['status']}: {check['message']}" for check in report["checks"]}


@pytest.mark.landlock
def test_a_good_workflow_passes_and_nothing_is_started_or_written(make_rig):
    rig = make_rig()
    before = set(rig.root.rglob("*"))
    ran = rig.run("doctor")
    lines = ran.stdout.splitlines()
    assert lines[:4] == ["Lorenz doctor", "status=ok", f"workflow={rig.workflow}", ""]
    classic = "workflow_file workflow_load config_deprecations flags dispatch_config dashboard_assets log_path"
    assert [line.split(":")[0] for line in lines[4:11]] == [f"[ok] {name}" for name in classic.split()]
    assert set(rig.root.rglob("*")) == before
    assert not rig.events("start")


def test_each_stage_of_loading_has_its_check(quick_rig):
    rig = quick_rig()
    assert list(examine(rig, "absent.md")) == ["workflow_file"]
    assert examine(rig, "--flag", "nope=1")["flags"].startswith("error")
    rig.configure({"agent": {"kind": "absent"}})
    assert examine(rig)["dispatch_config"].startswith("error: Dispatch config failed validation: agents.absent is")
    rig.save(rig.workflow, "---\n[\n---\n")
    report = examine(rig)
    assert list(report) == ["workflow_file", "workflow_load"]
    assert report["workflow_load"].startswith("error: Workflow failed to load: workflow_parse_error")


def test_a_state_folder_on_the_network_is_named_and_can_be_moved(quick_rig):
    rig = quick_rig()
    mounts = [Mock(mountpoint="/", fstype="ext4"), Mock(mountpoint=str(rig.home.resolve()), fstype="nfs4")]
    with patch("psutil.disk_partitions", return_value=mounts):
        assert "network file system (nfs4)" in (said := examine(rig)["state_folder"]) and "LORENZ_STATE_DIR" in said
        rig.env["LORENZ_STATE_DIR"] = str(rig.root / "local")
        assert examine(rig)["state_folder"] == f"ok: {rig.root}/local can be created."


def test_live_names_a_route_label_that_is_no_agent_and_no_route_of_this_daemon(quick_rig):
    rig = quick_rig({"tracker": {"dispatch": {"only_routes": ["api"]}}})
    rig.issue(1, labels=("Lorenz:api", "Lorenz:cluade")), rig.issue(2, labels=("Lorenz:api",))
    with patch("lorenz.cli.doctor.live._this_machine", return_value=[]):
        assert examine(rig, "--live")["live_route"].startswith('warning: BOARD-1: its label "Lorenz:cluade" names none')


def test_a_hook_with_a_missing_program_is_named(quick_rig):
    rig = quick_rig({"hooks": {"after_create": "mkdir cache", "before_run": "no-such-tool install"}})
    report = examine(rig)
    assert "hook_after_create" not in report and "finds no program no-such-tool" in report["hook_before_run"]


def test_all_that_would_go_wrong_later_is_named_at_once(quick_rig):
    rig = quick_rig()
    (rig.root / "file").write_text("This is not a database, and not a folder.")
    config = {
        "poling": {},
        "agent": {"skills": ["no-skill"]},
        "agents": {"routed": {"bridge_command": "KEY=1 env no-such-bridge --acp"}},
        "codex": {"command": "/nowhere/codex-acp"},
        "status_overrides": {"In Progress": {"agents": {"probe": {"bridge_command": "nor-this-one"}}}},
        "logging": {"log_file": str(rig.root / "file/lorenz.log")},
        "flags": {"claim_store.path": str(rig.root / "file")},
    }
    rig.configure(config, "{{ issue.titel }}")
    rig.env["CODEX_PATH"] = "/nowhere/codex"
    with socket.create_server(("127.0.0.1", rig.port)):
        report = examine(rig)
    assert "polling" in report["config_warning"]
    assert report["config_deprecation_codex_command"].startswith("warning")
    assert report["skill_no_skill"].startswith("error: workspace_skill_source_missing")
    assert report["agent_bridge_probe"].startswith("ok")
    assert report["agent_bridge_routed"].startswith("warning: Bridge command not found: no-such-bridge")
    assert report["agent_bridge_probe_in_progress"].startswith("warning")
    assert report["agent_bridge_codex"].startswith("warning")
    assert report["agent_cli_codex"].startswith("warning: CODEX_PATH")
    assert not {"agent_bridge_claude", "agent_bridge_gemini"} & set(report)
    assert report["log_path"].startswith("warning")
    assert report["ledger"].startswith("error: ledger_damaged")
    assert report["server_port"].startswith("warning")
    assert report["templates"].startswith("error")
    assert "titel" in report["templates"]


def test_a_bridge_that_only_the_login_profile_finds_is_found(quick_rig):
    rig = quick_rig({"agents": {"probe": {"bridge_command": "own-bridge"}}})
    (rig.home / "own-bridge").touch(0o755)
    (rig.home / ".bash_profile").write_text('printf Welcome; PATH="$HOME:$PATH"\n')
    assert examine(rig)["agent_bridge_probe"] == f"ok: Found {rig.home}/own-bridge."


def test_live_opens_a_session_and_sends_no_prompt(make_rig):
    rig = make_rig({"agents": {"locked": {"bridge_command": "echo not logged in >&2; exit 1"}}})
    rig.issue(1)
    (rig.board / "BOARD-2.md").write_text("no front matter")
    report = examine(rig, "--live")
    assert "1 candidate" in report["live_tracker"]
    assert "BOARD-2" in report["live_issue"]
    assert report["live_agent_probe"].startswith("ok")
    assert report["live_agent_locked"].startswith("error")
    assert "not logged in" in report["live_agent_locked"]
    (session,) = rig.events("session/new")
    assert not Path(session["params"]["cwd"]).exists()
    assert not rig.events("prompt")
    assert not rig.processes()


def test_live_names_a_before_remove_that_fails(quick_rig):
    rig = quick_rig({"hooks": {"before_remove": "echo the database is in use; exit 3"}})
    with patch("lorenz.cli.doctor.live._agent", return_value=[]):
        report = examine(rig, "--live")["live_before_remove"]
    assert report.startswith("warning") and "the database is in use" in report


def test_the_workspace_root_is_checked_here_only_if_runs_work_here(quick_rig):
    rig = quick_rig()
    rig.workspaces.symlink_to(rig.home)
    assert examine(rig)["workspace_root"].startswith("error")
    rig.configure({"worker": {"ssh_hosts": [f"127.0.0.1:{rig.port}"]}})
    assert "workspace_root" not in examine(rig)


def test_delivery_needs_a_branch_a_tracker_that_moves_and_every_agent(quick_rig):
    rig = project(quick_rig, {"delivery": {}, "agent": {"ensemble": ["probe", "claude"]}, "review": {"agent": "codex"}})
    report = examine(rig)
    assert report["delivery_base"].startswith("ok: Work lands on main") and report["delivery_tracker"].startswith("ok")
    assert {"agent_bridge_claude", "agent_bridge_codex"} <= report.keys()

    git(rig.repo, "tag", "v1")
    rig.configure(merged(rig.config, {"workspace": {"base": "v1"}}))
    with patch.object(LocalClient, "move", TrackerClient.move):
        report = examine(rig)
    assert report["delivery_base"].startswith("error: The base, v1, is no branch")
    assert report["delivery_tracker"].startswith("error: The local tracker's plug-in has no `move`")


def test_settings_that_codex_would_ignore_are_named(quick_rig):
    codex = {"provider_config": {"approval_policy": "never"}}
    rig = quick_rig({"agent": {"kind": "codex"}, "agents": {"codex": codex}, "sandbox": {"enabled": False}})
    (rig.home / ".codex").mkdir()
    (rig.home / ".codex/config.toml").write_text("[sandbox_workspace_write]\nnetwork_access = true\n")
    warning = examine(rig)["agent_settings_codex"]
    assert "approval_policy has no effect" in warning and "ignores sandbox_workspace_write in" in warning


def test_doctor_fails_only_on_errors(lorenz):
    with Rig(lorenz, {"agents": {"probe": {"bridge_command": "no-such-bridge"}}}) as rig:
        report = rig.run("doctor")
        assert report.returncode == 0 and "agent_bridge" in report.stdout, report
        rig.configure({"tracker": {"kind": "missing"}})
        report = rig.run("doctor")
        assert report.returncode == 1, report
        assert "trackers.missing is required by tracker.kind" in report.stdout + report.stderr, report
