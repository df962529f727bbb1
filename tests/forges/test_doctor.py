"""`check`, for `lorenz doctor --live`."""


def errors(findings):
    return [finding.message for finding in findings if finding.status == "error"]


def test_a_writers_token_passes_and_nothing_changes(backend, forge):
    before = backend.tip("main")

    for base in (None, "main"):
        findings = {finding.id: finding.status for finding in forge.check(base)}
        assert {"credential", "pull_requests", "checks"} <= findings.keys() and set(findings.values()) == {"ok"}

    assert (backend.pulls(), backend.tip("main")) == ([], before)


def test_what_would_stop_a_delivery_is_an_error_that_names_it(backend, forge):
    (no_base,) = errors(forge.check("release"))
    (no_repo,) = errors(backend.connect(repo=f"{backend.repo}-renamed").check(None))
    (no_login,) = errors(backend.connect(api_key="a-token-that-was-revoked").check(None))
    backend.demote("bot")
    (no_push,) = errors(backend.connect().check(None))

    assert "release" in no_base and f"{backend.repo}-renamed" in no_repo and backend.repo in no_push
    assert "forge.api_key" in no_login and "a-token-that-was-revoked" not in no_login


def test_no_fault_passes_for_health(backend, timing):
    timing.first_retry = 0
    for fault in backend.faults:
        backend.server.inject(fault)

        assert errors(backend.connect().check(None)), fault
