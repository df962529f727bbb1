"""Providers' options are declared once, and plug-ins declare theirs as `lorenz.sdk` says."""

from lorenz.tracker.jira.mcp_arguments import TOOLS
from lorenz.workflow import plugins, provider_keys

PLUG_IN = """
from lorenz import sdk

class Provider(sdk.TrackerProvider):
    option_keys = ("board", "size", "pin", "server")
    secret_keys = ("pin", "server.token")
    fallback_env = {"api_key": "MINE_KEY", "board": "MINE_BOARD"}

    def connect(self, settings):
        raise NotImplementedError

provider = Provider()
"""


def test_each_table_belongs_to_the_provider_of_its_name():
    for name, table in provider_keys.TRACKERS.items():
        assert plugins.tracker_provider(name).schema is table
    for name, table in provider_keys.DRIVERS.items():
        assert plugins.worker_driver(name).schema is table
    assert tuple(TOOLS) == provider_keys.JIRA_MCP_TOOLS


def test_a_plug_in_gets_its_options_as_written_with_its_secrets_and_variables_resolved(load, tmp_path):
    (tmp_path / "mine.py").write_text(PLUG_IN)
    entry = f"{{provider: '{tmp_path}/mine.py#provider', size: [1, ' a '], pin: $PIN, server: {{token: $INNER}}}}"
    variables = {"MINE_KEY": "key-1", "MINE_BOARD": "ours", "PIN": "pin-1", "INNER": "inner-1"}

    workflow = load(f"tracker: {{kind: a}}\ntrackers: {{a: {entry}}}", **variables)

    assert workflow.tracker.api_key == "key-1"
    expected = {"board": "ours", "size": [1, " a "], "pin": "pin-1", "server": {"token": "inner-1"}}
    assert workflow.tracker.options == expected
    assert variables.keys() - set(workflow.credential_env) == {"MINE_BOARD"}


def test_an_option_of_the_wrong_type_is_not_also_reported_as_missing(refused):
    error = refused("tracker: {kind: github, api_key: key-1, repo: [a/b]}")

    assert [problem.message for problem in error.problems] == ["tracker.repo must be a string"]


def test_a_wrong_option_that_the_entry_replaces_does_no_harm(load):
    entry = "{provider: github, api_key: key-1, repo: a/b, label: ' ready '}"

    workflow = load(f"tracker: {{kind: a, label: [x]}}\ntrackers: {{a: {entry}}}")

    assert workflow.tracker.options == {"repo": "a/b", "label": "ready"}


def test_a_blank_name_of_an_mcp_tool_is_kept_since_it_turns_the_tool_off(load):
    workflow = load("tracker: {kind: jira-mcp, jql: x = 1, mcp: {url: 'http://127.0.0.1:1', tools: {comment: ''}}}")

    assert workflow.tracker.options["mcp"]["tools"] == {"comment": ""}


def test_an_id_of_digits_needs_no_quotes(load):
    workflow = load("tracker: {kind: github, repo: a/b, app_id: 12, private_key: $PEM}", PEM="PRIVATE KEY-----")

    assert workflow.tracker.options["app_id"] == "12"


def test_a_plug_in_whose_board_url_fails_loads_with_a_warning(load, tmp_path):
    (tmp_path / "mine.py").write_text(PLUG_IN + "provider.board_url = lambda settings: 1 / 0")

    workflow = load(f"tracker: {{kind: '{tmp_path}/mine.py#provider'}}")

    assert workflow.board_url is None and "board_url raised ZeroDivisionError" in workflow.warnings[0]
