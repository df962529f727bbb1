"""Getting in works as it does for `ssh`, and a refusal says what to do."""

import os
import re
import shlex
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from lorenz.hosts.open import probe
from lorenz.hosts.ssh.config import ssh_arguments
from lorenz.model.runs import Worker
from lorenz.model.settings import WorkerSettings
from tests.support.rig import free_port, until
from tests.support.sshd import USER, make_key

pytestmark = pytest.mark.ssh


def log_in(destination, host_key=None, seconds=30):
    probe(Worker("worker-1", destination, "ssh", host_key), WorkerSettings(ssh_timeout_ms=seconds * 1000))


def refusal(*arguments, **options):
    with pytest.raises(OSError) as caught:
        log_in(*arguments, **options)
    return str(caught.value)


def configure(sshd, text):
    sshd.client_config.write_text(f"{text}\n{sshd.client_settings()}")


def printed(host, command):
    return host.spawn(command, "/").stdout.read().decode()


def sign(authority, key, *options):
    subprocess.run(["ssh-keygen", "-q", "-s", authority, "-I", "test", *options, f"{key}.pub"], check=True)


@pytest.fixture
def key_agent(stack, sshd):
    """Returns a way to add keys. Its socket is `sshd.root / "agent"`."""
    address = sshd.root / "agent"
    agent = stack.enter_context(subprocess.Popen(["ssh-agent", "-D", "-a", address], stdout=subprocess.DEVNULL))
    stack.callback(agent.kill)
    env = {"SSH_AUTH_SOCK": str(address), "PATH": os.environ["PATH"]}
    until("the agent answers", lambda: subprocess.run(["ssh-add", "-l"], env=env, capture_output=True).returncode == 1)
    return lambda key: subprocess.run(["ssh-add", "-q", key], env=env, check=True)


@pytest.mark.parametrize(
    ("destination", "arguments"),
    [
        (" build ", "-- build"),
        ("me@build:2222", "-p 2222 -- me@build"),
        ("me@corp@build", "-- me@corp@build"),
        ("me@[::1]:2222", "-p 2222 -- me@::1"),
        ("[::1]", "-- ::1"),
        ("::1", "-- ::1"),
        ("ssh://me@build:2222", "-- ssh://me@build:2222"),
    ],
)
def test_destinations(destination, arguments):
    assert ssh_arguments(destination) == arguments.split()


def test_an_alias_in_an_included_file_with_hashed_known_hosts(make_sshd, connect, monkeypatch):
    sshd = make_sshd("AcceptEnv TEAM_*")
    alias = f"Host build\n HostName 127.0.0.1\n Port {sshd.port}\n SendEnv TEAM_*\n SetEnv TEAM_SET=b\n"
    (sshd.root / "fleet").write_text(alias)
    configure(sshd, f"Include {sshd.root}/fleet")
    subprocess.run(["ssh-keygen", "-H", "-f", sshd.known_hosts], check=True, capture_output=True)
    monkeypatch.setenv("TEAM_SENT", "a")

    assert printed(connect("build"), "echo $HOME $TEAM_SENT $TEAM_SET") == f"{sshd.home} a b\n"


def test_the_ssh_agent_logs_in_and_is_forwarded_only_on_request(sshd, key_agent, connect, monkeypatch):
    key_agent(sshd.client_key)
    sshd.client_key.unlink()
    assert "there is no key to offer" in refusal(sshd.destination)

    monkeypatch.setenv("SSH_AUTH_SOCK", str(sshd.root / "agent"))
    sshd.client_config.write_text(sshd.client_settings().replace("  IdentityAgent none\n", ""))
    assert "client_key" not in printed(connect(sshd.destination), "ssh-add -l")

    monkeypatch.delenv("SSH_AUTH_SOCK")
    configure(sshd, f"IdentityAgent {sshd.root}/agent\nIdentitiesOnly yes\nForwardAgent yes")
    assert "client_key" in printed(connect(sshd.destination), "ssh-add -l")


@pytest.mark.parametrize("kind", ["ed25519", "rsa"])
def test_a_user_certificate_from_a_file_or_the_agent(sshd, key_agent, kind):
    key = sshd.root / "certified"
    make_key(key, kind)
    sshd.authorized_keys.write_text(f"cert-authority {make_key(sshd.root / 'authority')}\n")
    sign(sshd.root / "authority", key, "-n", USER)
    configure(sshd, f"IdentityFile {key}")
    log_in(sshd.destination)

    key_agent(key)
    configure(sshd, f"IdentityAgent {sshd.root}/agent")
    log_in(sshd.destination)
    assert len(re.findall(r"Accepted publickey .*-CERT", sshd.log.read_text())) == 2


def test_jump_hosts(make_sshd, connect):
    first, second, target = make_sshd(), make_sshd(), make_sshd()
    for hop in (first, second):
        hop.authorized_keys.write_text(target.authorized_keys.read_text())
    configure(
        target,
        f"Host inner\n HostName 127.0.0.1\n Port {target.port}\n ProxyJump outer,{second.destination}\n"
        f"Host outer\n HostName 127.0.0.1\n Port {first.port}",
    )
    assert re.match("ssh_proxy_failed: .*Host key verification failed.*`ssh -F .* inner`", refusal("inner"))

    target.known_hosts.write_text("".join(each.known_hosts.read_text() for each in (first, second, target)))
    assert printed(connect("inner"), "echo $HOME") == f"{target.home}\n"
    assert all("Accepted publickey" in hop.log.read_text() for hop in (first, second))


def test_a_proxy_command(sshd):
    configure(sshd, f"Host behind\n HostName 127.0.0.1\n Port {sshd.port}\n ProxyCommand {_through(sshd)}")
    log_in("behind")
    assert sshd.log.read_text().count("Accepted publickey") == 2


def _through(sshd):
    return f"ssh -F {sshd.client_config} -W %h:%p -p {sshd.port} 127.0.0.1"


def test_an_unknown_and_a_changed_host_key_are_refused_and_the_fix_works(sshd):
    sshd.known_hosts.write_text(f"[127.0.0.1]:{sshd.port} {make_key(sshd.root / 'former')}\n")
    changed = refusal(sshd.destination)
    assert changed.startswith("ssh_host_key_changed: ")
    forget, visit = (shlex.split(command) for command in re.findall("`(.*?)`", changed))
    subprocess.run(forget, check=True, capture_output=True)

    unknown = refusal(sshd.destination)
    fingerprint = subprocess.check_output(["ssh-keygen", "-lf", sshd.root / "host_key.pub"], text=True).split()[1]
    assert unknown.startswith("ssh_host_key_unknown: ") and fingerprint in unknown and shlex.join(visit) in unknown
    assert "publickey" not in sshd.log.read_text()

    subprocess.run(["ssh", "-oStrictHostKeyChecking=accept-new", *visit[1:], "true"], check=True, capture_output=True)
    log_in(sshd.destination)


def test_accept_new_remembers_the_first_key_only(sshd):
    configure(sshd, "StrictHostKeyChecking accept-new")
    sshd.known_hosts.write_text("# no end of line")
    log_in(sshd.destination)
    sshd.stop()
    (sshd.root / "host_key").unlink()
    make_key(sshd.root / "host_key")
    sshd.start()
    assert refusal(sshd.destination).startswith("ssh_host_key_changed: ")


def test_accept_new_refuses_a_key_that_it_cannot_remember(sshd):
    (sshd.root / "a-file").touch()
    configure(sshd, f"StrictHostKeyChecking accept-new\nUserKnownHostsFile {sshd.root}/a-file/known_hosts")
    assert f"could not be saved in {sshd.root}/a-file/known_hosts" in refusal(sshd.destination)
    assert "publickey" not in sshd.log.read_text()


def test_without_strict_checking_a_home_that_cannot_be_written_is_no_obstacle(sshd):
    (sshd.root / "a-file").touch()
    configure(sshd, f"StrictHostKeyChecking no\nUserKnownHostsFile {sshd.root}/a-file/known_hosts")
    log_in(sshd.destination)
    assert "Accepted publickey" in sshd.log.read_text()


def test_a_refused_login_names_a_certificate_that_could_not_be_read(sshd):
    make_key(key := sshd.root / "stranger")
    settings = [line for line in sshd.client_settings().splitlines() if "IdentityFile" not in line]
    sshd.client_config.write_text("\n".join([f"IdentityFile {key}", f"CertificateFile {key}-gone.pub", *settings]))
    assert f"{key}-gone.pub could not be used with {key}" in refusal(sshd.destination)


def test_a_driver_s_key_takes_the_place_of_known_hosts(sshd):
    assert refusal(sshd.destination, make_key(sshd.root / "other")).startswith("ssh_host_key_changed: ")
    sshd.known_hosts.write_text(f"[127.0.0.1]:{sshd.port} {make_key(sshd.root / 'former')}\n")
    log_in(sshd.destination, sshd.host_key)


def test_the_known_one_of_a_host_s_keys_is_asked_for_unless_revoked(make_sshd, tmp_path):
    rsa = make_key(tmp_path / "rsa", "rsa")
    sshd = make_sshd(f"HostKey {tmp_path}/rsa")
    sshd.known_hosts.write_text(f"[127.0.0.*]:{sshd.port} {rsa}\n")
    log_in(sshd.destination)
    sshd.known_hosts.write_text(f"[127.0.0.*]:{sshd.port} {rsa}\n@revoked * {rsa}\n")
    assert refusal(sshd.destination).startswith("ssh_host_key_revoked: ")


@pytest.mark.parametrize(
    ("options", "signer", "trusted"),
    [
        ("-h -n 127.0.0.1", "authority", True),
        ("-h -n 127.0.0.1", "stranger", False),
        ("-h -n elsewhere", "authority", False),
        ("-h -n 127.0.0.1 -V -2d:-1d", "authority", False),
    ],
)
def test_host_certificates(make_sshd, tmp_path, options, signer, trusted):
    authority, *_ = (make_key(tmp_path / name) for name in ("authority", "stranger", "key"))
    sign(tmp_path / signer, tmp_path / "key", *options.split())
    sshd = make_sshd(f"HostKey {tmp_path}/key", f"HostCertificate {tmp_path}/key-cert.pub")
    sshd.known_hosts.write_text(f"@cert-authority * {authority}\n")
    if trusted:
        log_in(sshd.destination)
    else:
        assert refusal(sshd.destination).startswith("ssh_host_key_unknown: ")


def test_each_failure_has_its_own_cause(sshd, monkeypatch):
    for destination in ("-v", "two words", "fake://worker-1"):
        with pytest.raises(OSError, match=r"^invalid_ssh_destination: "):
            ssh_arguments(destination)
    assert re.match("ssh_unreachable: .*refused", refusal(f"127.0.0.1:{free_port()}"))
    with socket.create_server(("127.0.0.1", 0)) as mute:
        destination = f"127.0.0.1:{mute.getsockname()[1]}"
        assert refusal(destination, seconds=1).startswith(f"ssh_timeout: {destination} 1000")

    key = sshd.authorized_keys.read_text()
    sshd.authorized_keys.write_text(f'command="echo This account is closed.; false" {key}')
    assert re.match("ssh_no_bash: .*This account is closed", refusal(sshd.destination))

    sshd.authorized_keys.write_text("")
    make_key(sshd.root / "locked", passphrase="a passphrase")
    configure(sshd, f"IdentityFile {sshd.root}/locked")
    assert re.match(
        "ssh_login_refused: .*locked needs a passphrase; .*client_key was refused", refusal(sshd.destination)
    )

    configure(sshd, "Prot 22")
    assert re.match("ssh_config_invalid: .*line 1.*prot", refusal(sshd.destination))
    monkeypatch.setenv("PATH", str(sshd.home))
    assert refusal(sshd.destination).startswith("ssh_not_found: ")


def test_logins_that_a_busy_server_drops_are_tried_again(make_sshd):
    sshd = make_sshd("MaxStartups 2")
    with ThreadPoolExecutor(6) as threads:
        with socket.create_connection(("127.0.0.1", sshd.port)), socket.create_connection(("127.0.0.1", sshd.port)):
            logins = [threads.submit(log_in, sshd.destination) for _ in range(3)]
            until("a login is dropped", lambda: "MaxStartups" in sshd.log.read_text())
        assert [login.result() for login in logins] == [None] * 3
