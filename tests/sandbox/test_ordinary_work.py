"""The usual tools work inside with no settings, for a user who has settings of their own. Nothing uses the network."""

import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("abi", [3, 9])]
TOOLS = {
    name: shutil.which(name, path=f"{Path(sys.executable).parent}:{os.environ['PATH']}") for name in ("uv", "cargo")
}
RUSTUP_HOME = os.environ.get("RUSTUP_HOME") or str(Path.home() / ".rustup")


@pytest.fixture
def works(machine, abi):
    machine.mask(abi)
    for name in (".npmrc", ".config/pip/pip.conf", ".config/uv/uv.toml", ".cargo/config.toml", ".cache/x"):
        machine.write(name, "")

    def works(script):
        status, output = machine.run(f"set -e; export GIT_ALLOW_PROTOCOL=file; {script}")
        assert status == 0, output
        return output

    return works


def use(machine, tool):
    if not TOOLS[tool]:
        pytest.skip(f"install {tool}")
    machine.put_on_path(Path(TOOLS[tool]).parent)


def write_wheel(folder):
    with zipfile.ZipFile(folder / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "print('tiny')")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")


def test_venv_and_pip(machine, works):
    write_wheel(machine.workspace)
    assert works("python3 -m venv v; v/bin/pip install -q --no-index *.whl; v/bin/python -m tiny").endswith("tiny\n")


def test_uv(machine, works):
    use(machine, "uv")
    write_wheel(machine.workspace)
    assert works("export UV_OFFLINE=1; uv init -q --bare; uv add -q ./*.whl; uv run -q python -m tiny") == "tiny\n"


def test_npm(machine, works):
    if not shutil.which("npm"):
        pytest.skip("install npm")
    package = "mkdir dep; cd dep; npm init -y; echo 'console.log(6 * 7)' > index.js; npm pack; cd .."
    use_it = "npm init -y; npm i --offline ./dep/*.tgz; npm pkg set scripts.test='node -r dep -e 0'; npm test"
    assert "42" in works(f"export npm_config_update_notifier=false; {package}; {use_it}")


def test_cargo(machine, works, monkeypatch):
    use(machine, "cargo")
    monkeypatch.setenv("RUSTUP_HOME", RUSTUP_HOME)
    assert "Hello, world!" in works("cargo init -q --name app; cargo run -q --offline")


def test_git_with_included_settings_and_a_signing_key_that_is_out_of_reach(machine, works):
    machine.write(".gitconfig", "[include]\npath = dotfiles/me\n[commit]\ngpgsign = true\n[gpg]\nformat = ssh\n")
    machine.write("dotfiles/me", "[user]\nname = Ann\nemail = ann@localhost\n[core]\nexcludesFile = ~/.ignored\n")
    machine.write(".ignored", "*.log")
    (machine.home / ".config/git").mkdir()
    (machine.home / ".config/git/attributes").symlink_to(machine.write("dotfiles/attributes", "* text"))
    script = "git init -q; mkdir a b; touch a/f x.log; git add .; git commit -qm 1; git mv a/f b; git commit -qm 2"
    assert works(f"{script} 2>&1; git log -1 --format=%an; git ls-files").endswith("Ann\nb/f\n")
    assert works("git check-attr text b/f") == "b/f: text: set\n"


def test_ptys_loopback_ports_and_shared_memory(machine, works):
    code = """
import multiprocessing, pty, termios
leader, follower = pty.openpty()
termios.tcgetattr(follower)
os.write(follower, b"hi")
assert os.read(leader, 2) == b"hi"
server = socket.create_server(("127.0.0.1", 0))
socket.create_connection(("localhost", server.getsockname()[1]))
assert multiprocessing.get_context("fork").Pool(1).map(abs, [-1]) == [1]
"""
    assert machine.python_can(code)


def test_the_users_registries_are_used_without_their_logins(machine, works):
    machine.write(".npmrc", "@acme:registry=http://127.0.0.1:9/npm\n//127.0.0.1:9/:_authToken=dummy-token\n")
    with (machine.home / ".npmrc").open("a") as settings:
        settings.write(f"cafile={machine.write('company.pem', '')}\n")
    machine.write(".config/pip/pip.conf", "[global]\nindex-url = http://ann:dummy-token@127.0.0.1:9/pip\n")
    shown = works("npm config get @acme:registry; python3 -m pip config list; cat $npm_config_userconfig")
    assert "http://127.0.0.1:9/npm" in shown and "http://127.0.0.1:9/pip" in shown and "dummy-token" not in shown
