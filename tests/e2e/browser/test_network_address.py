"""A daemon on an address that is not loopback. It and the browser are in a network namespace with no way out."""

import os
import secrets
import shlex
import shutil
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support import stage
from tests.support.rig import until

pytestmark = [pytest.mark.browser, pytest.mark.network]

ADDRESS = "192.0.2.1"
READS = ("/api/v1/state", "/api/v1/about", "/api/v1/issues/BOARD-1/timeline", "/api/v1/history", "/metrics", "/ws")


@pytest.fixture
def inside(tmp_path):
    """`inside(program)` is a program that runs that one in the namespace."""
    if os.geteuid() or not (ip := shutil.which("ip")):
        pytest.skip("needs root and iproute2")
    space = f"lorenz-{secrets.token_hex(4)}"

    def wrap(program):
        script = tmp_path / os.path.basename(program)
        script.write_text(f'#!/bin/sh\nexec {shlex.join([ip, "netns", "exec", space, program])} "$@"\n')
        script.chmod(0o755)
        return str(script)

    subprocess.run([ip, "netns", "add", space], check=True)
    try:
        for step in ("link set lo up", f"address add {ADDRESS}/32 dev lo"):
            subprocess.run([ip, "-n", space, *step.split()], check=True)
        yield wrap
    finally:
        subprocess.run([ip, "netns", "delete", space], check=True)


@pytest.mark.parametrize("host", ["0.0.0.0", ADDRESS])
def test_reading_needs_the_token_and_the_commands_bring_it(browser, inside, make_rig, host):
    rig = make_rig({"server": {"host": host}})
    rig.lorenz = inside(rig.lorenz)
    rig.issue(1, "say Private words", "wait never", title="Private title")
    rig.start()
    until("an agent works", lambda: rig.events("waiting"), 60)
    assert "running: run-1" in rig.run("why", "BOARD-1").stdout
    link = rig.run("open", "--print").stdout.strip()
    assert link.endswith(f":{rig.port}/#token={stage.control_token(rig)}")

    flags = [*stage.QUIET_FLAGS, "--no-proxy-server"]
    with browser.browser_type.launch(executable_path=inside(stage.chromium_path()), args=flags) as visitor:
        page, faults = visitor.new_page(), []
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.goto(f"http://{ADDRESS}:{rig.port}/#/trace/BOARD-1")
        expect(page.get_by_text("This dashboard is locked")).to_be_visible()
        statuses = {path: page.evaluate("path => fetch(path).then(reply => reply.status)", path) for path in READS}
        assert statuses == dict.fromkeys(READS, 401)
        assert page.evaluate("fetch('/health').then(reply => reply.json())") == {"status": "ok"}

        page.get_by_role("button", name="Unlock").click()
        for text, outcome in [("wrong", "not this daemon's"), (link, "Private title")]:
            page.get_by_label("Link or token").fill(text)
            page.get_by_role("dialog").get_by_role("button", name="Unlock").click()
            expect(page.get_by_text(outcome).first).to_be_visible()
        page.get_by_role("button", name="Timeline").click()
        expect(page.locator(".is-message")).to_have_text("Private words")
        page.get_by_role("button", name="Pause").click()
        expect(page.get_by_text("Paused.", exact=True)).to_be_visible()  # It came over the socket.
        assert faults == []
