import json

import msgspec
import pytest

from lorenz.coordinator.workflow.sources import masked, unmasked
from lorenz.pool.drivers.docker import without_credentials
from lorenz.workflow import credentials, user_files

KEY = "Qx7Zr2Lm9Vb4Nc8Kd1"


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        *((name, KEY, {KEY}) for name in ("ANTHROPIC_API_KEY", "GH_TOKEN", "SECRET_KEY_BASE", "PGPASSWORD", "DB_PASS")),
        *((name, KEY, {KEY}) for name in ("AWS_BEARER_TOKEN_BEDROCK", "apiKey", "x-api-key", "npm_config__authToken")),
        ("DB_PASSWORD", "hunter2", {"hunter2"}),
        ("JWT_SECRET", "correct horse", {"correct horse"}),
        ("AWS_SECRET_ACCESS_KEY", f"/{KEY}/{KEY}", {f"/{KEY}/{KEY}"}),
        ("GH_TOKEN", f"{KEY}\n", {KEY}),
        ("Authorization", f"Bearer {KEY}", {KEY}),
        ("DATABASE_URL", "postgres://app:p%40ss-9x@db/app", {"p%40ss-9x", "p@ss-9x"}),
        ("REDIS_URL", f"redis://:{KEY}@cache", {KEY}),
        ("SENTRY_DSN", f"https://{KEY}@errors.example/1", {KEY}),
        ("ENDPOINT", f"https://api.example/?v=1&api_key={KEY}&x=2", {KEY}),
        ("CONNECTION", f"Server=db;Password={KEY};Timeout=30", {KEY}),
        ("ANTHROPIC_CUSTOM_HEADERS", f"X-Team: payments-eu-1\nX-Api-Key: {KEY}", {KEY}),
        ("CODEX_CONFIG", json.dumps({"model": "gpt-5-codex", "bearer_token": KEY}), {KEY}),
        ("SLACK_WEBHOOK_URL", f"https://hooks.example/{KEY}", {f"https://hooks.example/{KEY}"}),
    ],
)
def test_a_credential_is_found(name, value, expected):
    assert credentials.in_environment({name: value}) == expected


@pytest.mark.parametrize(
    "assignment",
    [
        "MAX_THINKING_TOKENS=8000",
        "TOKEN_LIMIT=100000000",
        "SSH_KEY=/home/x/id",
        "SSH_KEY=~/.ssh/id_ed25519",
        "SSH_AUTH_SOCK=/tmp/ssh-XXXXQx7Zr2/agent.4242",
        "PWD=/Users/Robin/My Projects/app",
        "POSTGRES_PASSWORD=postgres",
        "DATABASE_URL=postgres://postgres:postgres@localhost/app",
        "USE_SECRETS=disabled",
        "SECRET_OPTIONS=--no-verify",
        "SORT_KEY=created_at",
        "GIT_CONFIG_KEY_0=credential.helper",
        "GIT_AUTHOR_EMAIL=robin42@example.org",
        "TOKENIZERS_PARALLELISM=sometimes-1",
        "OAUTH_TOKEN_URL=https://login.example/oauth2/token",
        "SECRET_NAME=prod/app-2/db",
        "REMOTE=ssh://git@forge.example/app",
        "env_key=AZURE_OPENAI_API_KEY",
        "API_KEY=${OTHER_KEY}",
        "API_KEY=$(cat key.txt)",
        "API_KEY=op://vault/item/key",
    ],
)
def test_an_ordinary_value_is_left_alone(assignment):
    name, _, value = assignment.partition("=")
    assert credentials.in_environment({name: value}) == set()


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (f"A_KEY={KEY} MAX_TOKENS=8000 bridge", {KEY}),
        (f"env 'A_PASSWORD=it is {KEY}' bridge", {f"it is {KEY}"}),
        (f'docker run -e "A_TOKEN={KEY}" image sh -c "bridge --api-key 2{KEY}"', {KEY, f"2{KEY}"}),
        (f"export A_KEY='{KEY}'; bridge 'open", {KEY}),
        ('A_KEY="$B_KEY" C_TOKEN=$(gh auth token) bridge', set()),
    ],
)
def test_a_commands_assignments_and_options_are_read(command, expected):
    assert set(credentials.in_command(command)) == expected


def test_a_workflow_knows_the_credentials_of_its_environment_agents_and_hooks(load):
    workflow = load(
        f"""
        tracker: {{kind: memory}}
        hooks: {{before_run: "export NPM_TOKEN=hook{KEY}; npm ci"}}
        agents:
          codex:
            bridge_command: A_KEY=command{KEY} codex-acp
            provider_config:
              model: gpt-5-codex
              model_providers: {{own: {{env_key: OWN_API_KEY, http_headers: {{Authorization: Bearer header{KEY}}}}}}}
        status_overrides:
          Todo: {{agents: {{claude: {{provider_config: {{env: {{ANTHROPIC_AUTH_TOKEN: state{KEY}}}}}}}}}}}
        """,
        OPENAI_API_KEY=f"variable{KEY}\udcff",
    )
    places = ("command", "header", "hook", "state")
    assert workflow.secrets == (*(place + KEY for place in places), f"variable{KEY}\ufffd")
    assert msgspec.json.encode(workflow.secrets)
    assert "OPENAI_API_KEY" not in workflow.credential_env  # The agent needs it.


@pytest.mark.parametrize(
    "written",
    [
        f"agents: {{codex: {{bridge_command: A_KEY={KEY} codex-acp}}}}",
        f"agents: {{codex: {{provider_config: {{url: 'https://me:{KEY}@api.example'}}}}}}",
        f"agents: {{codex: {{provider_config: {{password: 'it''s {KEY}'}}}}}}",
        f'agents: {{codex: {{provider_config: {{password: "a\\"\\\\ {KEY}"}}}}}}',
        f"agents:\n  codex:\n    provider_config:\n      password: two words {KEY}",
        f"agents:\n  codex:\n    provider_config:\n      private_key: |\n        1{KEY}\n        2{KEY}",
        f"# api_key: {KEY}",
    ],
)
def test_a_credential_that_is_written_out_is_not_stored_and_comes_back_from_the_file(load, written):
    workflow = load(f"tracker: {{kind: memory}}\n{written}")
    stored = masked(workflow)
    assert KEY not in stored
    assert unmasked(stored, (), f"{workflow.source}\n[broken") == workflow.source
    assert unmasked(stored, (), "") is None


def test_docker_gets_a_credential_on_its_stdin():
    arguments = ["-e", f"A_KEY={KEY}", f"--env=B_TOKEN={KEY}", f"-eC_KEY={KEY}", "-e", "TZ=UTC", "--label", "a=b"]
    assert without_credentials(arguments) == (
        ["-e", "TZ=UTC", "--label", "a=b", "--env-file=/dev/stdin"],
        f"A_KEY={KEY}\nB_TOKEN={KEY}\nC_KEY={KEY}\n",
    )


def test_a_credential_in_settings_that_do_not_parse_is_still_known(tmp_path):
    (tmp_path / ".claude").mkdir()
    (tmp_path / ".claude/settings.json").write_text(f'{{"env": {{"ANTHROPIC_API_KEY": "{KEY}"')

    assert KEY in set(user_files.in_home({"HOME": str(tmp_path)}))
