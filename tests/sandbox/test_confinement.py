"""What a confined process can reach, on each version of Landlock. The older ones are imitated by masking."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from lorenz.hosts.local import LocalHost
from lorenz.model.runs import Worker
from lorenz.model.settings import SandboxSettings
from lorenz.sandbox.protection import describe_protection, protection_on
from lorenz.sandbox.sandbox import Repository
from tests.support.samples import workflow

every_abi = pytest.mark.parametrize("abi", [2, 3, 5, 6, 9])


@every_abi
def test_it_works_in_its_workspace_and_reaches_no_other_file(machine, abi):
    machine.mask(abi)
    others = [".ssh/id_ed25519", "code/shop/app.py", ".lorenz/workspaces/BOARD-2/a", ".lorenz/state/x/lock.json"]
    others += [".config/git/credentials", ".cargo/credentials.toml", ".local/share/keyrings/login", ".npmrc"]
    for path in map(machine.write, others):
        attempts = ("cat {}", "echo x >> {}", "rm {}", "mv {} .", "ln {} here", "ln -sf {} link && cat link")
        assert not machine.can(" || ".join(f"({each.format(path)})" for each in attempts)), path
        assert not machine.python_can(f"os.truncate('{path}', 0)")
        assert path.read_text() == "private\n"
    assert not machine.can("ls ~ || touch ~/new || touch ../new || touch /tmp/new-$$")
    assert machine.can("mkdir a b && echo 1 > a/f && echo 2 > a/f && ln a/f b/g && mv a/f b && mktemp && ls /usr /etc")
    (machine.home / "outside").write_text("The rest of this process is not confined.")


def test_a_state_folder_stays_private_inside_a_folder_that_may_be_read(machine, monkeypatch):
    tool, token = machine.write("opt/tool"), machine.write("opt/state/x/control-token")
    machine.put_on_path(tool.parent)
    monkeypatch.setenv("LORENZ_STATE_DIR", "~/opt/state")
    assert machine.can(f"cat {tool}") and not machine.can(f"cat {token}")


@every_abi
def test_it_reaches_no_unix_socket_outside_unless_the_switch_is_on(machine, abi):
    machine.mask(abi)
    path, abstract = str(machine.home / "s"), f"\0lorenz-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX) as named, socket.socket(socket.AF_UNIX) as unnamed:
        for server, address in ((named, path), (unnamed, abstract)):
            server.bind(address)
            server.listen()
            connect = f"socket.socket(socket.AF_UNIX).connect({address!r})"
            assert not machine.python_can(connect)
            assert machine.python_can(connect, unix_sockets=True)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as server:
        server.bind(f"{path}2")
        assert not machine.python_can(f"socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', '{path}2')")
    assert machine.python_can("socket.socketpair()")
    assert machine.python_can("socket.socket(socket.AF_UNIX).bind(os.environ['TMPDIR'] + '/s')") == (abi >= 9)


@every_abi
def test_it_cannot_read_another_process_s_environment_nor_from_abi_6_signal_it(machine, abi):
    machine.mask(abi)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        assert not machine.can(f"cat /proc/{other.pid}/environ || cat /proc/{os.getpid()}/environ")
        assert machine.can(f"kill -0 {other.pid}") == (abi < 6)


def test_the_workflow_can_allow_more_and_a_refusal_names_the_keys(machine):
    path = machine.write(".npmrc")
    assert machine.can("cat ~/.npmrc", read=("~/.npmrc",))
    assert not machine.can("echo >> ~/.npmrc", read=("~/.npmrc",))
    assert machine.can("echo >> ~/.npmrc", write=(str(path), "/no/such/folder"))
    assert machine.can("cat ~/.npmrc", enabled=False)
    sandbox = machine.sandbox()
    assert "sandbox.read or sandbox.write" in sandbox.advice(machine.run("cat ~/.npmrc")[1])
    assert sandbox.advice("3 tests failed") == ""


def test_what_is_on_path_runs_and_its_neighbours_stay_closed(machine):
    script = "#!/bin/sh\ncat $(dirname $(readlink -f $0))/../lib/data"
    for prefix in ("sdk/tool", "elsewhere/linked"):
        machine.write(f"{prefix}/lib/data", "fine")
        machine.write(f"{prefix}/bin/{Path(prefix).name}", script, 0o755)
    machine.write(".local/bin/plain", "#!/bin/sh", 0o755)
    (machine.home / ".local/bin/linked").symlink_to(machine.home / "elsewhere/linked/bin/linked")
    closed = [".docker/config.json", "code/blog/secret", "code/shop/secret", ".local/share/secret"]
    for name in (*closed, ".docker/bin/a", "code/blog/bin/a", "code/blog/lib/a", "code/blog/.git/HEAD", ".local/lib/a"):
        machine.write(name)
    on_path = ("sdk/tool/bin", ".local/bin", ".docker/bin", "code/blog/bin", "code/shop", "")
    machine.put_on_path(*(machine.home / name for name in on_path))

    assert machine.run("tool && linked && plain") == (0, "finefine")
    assert [name for name in closed if machine.can(f"cat ~/{name}")] == []


def test_a_readable_folder_that_holds_the_project_is_allowed_without_it(machine):
    machine.write("code/tool", "#!/bin/sh", 0o755)
    (machine.home / "code/alias").symlink_to(machine.project)
    machine.put_on_path(machine.home / "code")
    assert machine.can("tool") and not machine.can("cat ~/code/shop/WORKFLOW.md || cat ~/code/alias/WORKFLOW.md")


def test_an_agent_finds_the_users_settings_and_cannot_change_them(machine):
    settings = machine.write(".claude/settings.json", "{}")
    machine.write(".claude/projects/blog/chat.jsonl")
    machine.write(".claude.json", json.dumps({"userID": "ann", "projects": {"/blog": {}}}))
    (machine.home / ".claude/skills").mkdir()
    (machine.home / ".claude/skills/mine").symlink_to(machine.write("notes/skill/SKILL.md", "skill").parent)
    machine.write(".profile", "export CLAUDE_CONFIG_DIR=~/.claude CARGO_HOME=~/.cargo")
    with machine.sandbox().for_agent("true", "claude", print, print) as host:
        read = "cd $CLAUDE_CONFIG_DIR && cat settings.json skills/mine/SKILL.md .claude.json && mkdir -p $CARGO_HOME"
        assert machine.run(read, host) == (0, '{}skill{"userID":"ann"}')
        assert machine.run("echo x > $CLAUDE_CONFIG_DIR/settings.json || ls ~/.claude/projects", host)[0] != 0
    assert settings.read_text() == "{}"


def test_a_link_that_an_agent_plants_in_its_home_is_not_followed(machine):
    machine.write(".claude.json", '{"a":1}')
    target = machine.write("documents/thesis").parent
    with machine.sandbox().for_agent("true", "claude", print, print) as host:
        assert machine.run(f"rm -r $CLAUDE_CONFIG_DIR && ln -s {target} $CLAUDE_CONFIG_DIR", host)[0] == 0
    with machine.sandbox().for_agent("true", "claude", print, print) as host:
        assert machine.run("cat $CLAUDE_CONFIG_DIR/.claude.json", host) == (0, '{"a":1}')
    assert os.listdir(target) == ["thesis"]


def test_a_wrapper_script_gets_the_home_and_the_files_of_the_bridge_that_it_starts(machine):
    bridge = machine.write("js/node_modules/x/codex-acp", "#!/bin/sh\ncat $CODEX_HOME/config.toml", 0o755)
    wrapper = machine.write("my-agent", f"#!/bin/sh\nexec {bridge}", 0o755)
    machine.write(".codex/config.toml", "model")
    with machine.sandbox().for_agent(str(wrapper), None, print, print) as host:
        assert machine.run(str(wrapper), host) == (0, "model")
        assert machine.run("cat ~/code/shop/WORKFLOW.md", host)[0] != 0


def test_its_temporary_folder_goes_with_it_and_so_does_a_killed_job_s(machine):
    sandbox = machine.sandbox()
    temporary = Path(machine.run("printf %s $TMPDIR", sandbox.for_hook(""))[1])
    with subprocess.Popen(["true"]) as ended:
        left = temporary.parents[1] / f"lorenz-run-{ended.pid}-abc"
    left.mkdir()
    assert len(str(temporary)) < 60 and temporary.exists()
    sandbox.close()
    assert not temporary.parent.exists() and not left.exists()


def test_a_copy_of_the_login_that_cannot_be_deleted_is_reported(machine, monkeypatch):
    def remove(host, path, remove=LocalHost.remove):
        if path.endswith("-login"):
            raise PermissionError(path)
        remove(host, path)

    sandbox = machine.sandbox()
    temporary = Path(machine.run("printf %s $TMPDIR", sandbox.for_hook(""))[1])
    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"agent's login could not be deleted.*Delete /"):
        patch.setattr(LocalHost, "remove", remove)
        sandbox.close()
    assert not temporary.exists()


@pytest.mark.parametrize("abi", [0, 1])
def test_with_no_usable_landlock_the_agents_own_sandbox_is_all_there_is(machine, abi):
    machine.mask(abi)
    sandbox = machine.sandbox()
    assert sandbox.protection == "agent" and isinstance(sandbox.for_hook(""), LocalHost)
    protection, detail = describe_protection(workflow())
    assert protection == "agent" and "Agents can read your files" in detail


def test_on_ssh_hosts_and_in_containers_the_machine_is_the_boundary(machine):
    assert protection_on(Worker("a", "a", "ssh"), SandboxSettings()) == "machine"
    assert protection_on(Worker("a", "", "agent"), SandboxSettings(is_in_container=True)) == "machine"
    assert protection_on(Worker("a", "", "agent"), SandboxSettings()) == "landlock"
    assert protection_on(Worker("a", "a", "ssh"), SandboxSettings(enabled=False, is_in_container=True)) == "machine"


def test_a_job_that_collects_orphans_still_learns_that_a_confined_check_failed(machine):
    code = f"""
import time
from actors.reaping import adopt_and_collect_orphans
from lorenz.hosts.local import LocalHost
from lorenz.model.settings import SandboxSettings
from lorenz.sandbox.sandbox import Sandbox
adopt_and_collect_orphans()
sandbox = Sandbox(LocalHost(), "landlock", SandboxSettings(), "{machine.root}", "{machine.workspace}")
child = sandbox.for_hook("").spawn("read line; exit 3", "{machine.workspace}")
child.stdin.close()
child.stdout.read()
time.sleep(0.2)  # For the collector to come first.
print(child.wait(20))
sandbox.close()
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "3\n"


def test_a_program_that_is_part_of_a_project_opens_nothing_else_of_it(machine):
    for name in ("blog/.git/HEAD", "blog/.env", "code/shop/.git/HEAD", "code/shop/scripts/deploy.key"):
        machine.write(name)
    (machine.home / "bin").mkdir()
    (machine.home / "bin/cli").symlink_to(machine.write("blog/cli", "#!/bin/sh", 0o755))
    machine.put_on_path(machine.home / "bin")
    check = str(machine.write("code/shop/scripts/check", "#!/bin/sh", 0o755))
    host = machine.sandbox().for_hook(check)
    assert machine.run(f"cli && {check}", host)[0] == 0
    assert machine.run("cat ~/blog/.env || cat ~/code/shop/scripts/deploy.key", host)[0] != 0


def test_the_hooks_and_imports_of_an_agents_settings_work_and_what_they_deny_stays_closed(machine):
    hooks = {"PreToolUse": [{"hooks": [{"type": "command", "command": "bash ~/.claude/scripts/guard.sh"}]}]}
    machine.write(".claude/settings.json", json.dumps({"hooks": hooks, "permissions": {"deny": ["~/.netrc"]}}))
    server = {"command": "python3", "args": ["~/Documents/server.py", "-i", "~/.ssh/id", "--env-file", "~/blog/.env"]}
    machine.write(".claude.json", json.dumps({"mcpServers": {"mine": server}}))
    machine.write(".claude/CLAUDE.md", "See @RULES.md, @docs/style.md and @~/notes/more.md.")
    needed = [".claude/scripts/guard.sh", ".claude/RULES.md", ".claude/docs/style.md", "notes/more.md"]
    needed += [".claude/scripts/lib", "Documents/server.py"]
    closed = [".netrc", ".claude/history.jsonl", "notes/other.md", ".ssh/id", "blog/.env", "Documents/taxes"]
    for name in (*needed, *closed):
        machine.write(name, "")
    with machine.sandbox().for_agent("true", "claude", print, print) as host:
        assert machine.run(f"cd; cat {' '.join(needed)} $CLAUDE_CONFIG_DIR/{{RULES,docs/style}}.md", host) == (0, "")
        assert [name for name in closed if machine.run(f"cat ~/{name}", host)[0] == 0] == []


def test_a_profile_finds_its_tools_and_the_files_that_it_sources_unless_they_hold_secrets(machine):
    machine.write(".profile", 'for each in $HOME/dotfiles/*; do . "$each"; done\nsource ~/.secrets\n')
    machine.write("dotfiles/env", 'export PATH="$HOME/go/bin:$PATH" EDITOR=vi')
    machine.write(".secrets", "export DEPLOY_TOKEN=dummy-0123456789")
    machine.write("go/bin/lint", "#!/bin/sh\necho $EDITOR$DEPLOY_TOKEN", 0o755)
    status, output = machine.run("lint")
    assert status == 0 and "vi\n" in output and "Permission denied" in output
    assert machine.sandbox().advice(output) == ""  # That is no reason for a check to have failed.


def test_a_repositorys_filters_hooks_and_bare_origin_work(machine):
    python = machine.write("code/shop/.venv/bin/python", "#!/bin/sh\ncat ${0%/*}/../lib/tool", 0o755)
    machine.write("code/shop/.venv/lib/tool", "fine")
    machine.write("code/shop/.git/hooks/pre-commit", f"INSTALL_PYTHON={python}\n")
    strip = machine.write("code/shop/tools/strip", "#!/bin/sh", 0o755)
    machine.write("code/shop/.git/config", f'[filter "a"]\nclean = {strip}\n[remote "origin"]\nurl = ../hub.git\n')
    subprocess.run(["git", "init", "-q", "--bare", machine.home / "code/hub.git"], check=True)
    machine.write("code/shop/.git/worktrees/b/commondir", "../..")
    worktree = machine.write("code/branch/.git", f"gitdir: {machine.project}/.git/worktrees/b").parent
    host = machine.sandbox(Repository(str(machine.home / "objects"), str(worktree))).for_hook("")
    assert machine.run(f"{python} && {strip} && git ls-remote ~/code/hub.git", host) == (0, "fine")
    assert machine.run("cat ~/code/shop/.git/config || cat ~/code/shop/WORKFLOW.md", host)[0] != 0
