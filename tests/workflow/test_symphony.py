"""Symphony's workflows: converted, and loaded as they are."""

import json
import re
import textwrap
from pathlib import Path

import pytest

from lorenz.model.bridges import BRIDGES
from lorenz.workflow import yaml12
from lorenz.workflow.errors import WorkflowError
from lorenz.workflow.load import load_workflow
from lorenz.workflow.source import split_source
from lorenz.workflow.symphony.convert import convert
from lorenz.workflow.symphony.keys import REPLACEMENTS, SAME, advice_for

PATH = Path("/project/WORKFLOW.md")
LINEAR = "tracker: {kind: linear, project_slug: shop-1a2b}"
KEYS = {"LINEAR_API_KEY": "lin-key", "GITHUB_TOKEN": "gh-key", "GITLAB_PAT": "gl-key", "JIRA_API_TOKEN": "jira-key"}
TYPICAL = """\
---
# The shop's agents.
tracker:
  kind: linear
  provider:
    # From the project's address.
    project_slug: "123e45"  # Shop
    assignee: me
  required_labels: [Ready, "agent:go"]
  active_states:
  - Todo
  # - Rework
  - Merging
  - v1.2 fixes
workspace:
    root: ~/work   # On the big disk.
# Keep these quick.
hooks:
    after_create: |
        # Not a YAML comment.
        git clone git@example.com:shop.git .

        cat <<END
        \tkey: "$HOME"
        END
    # Before each run.
    before_run: >-
        git fetch
        origin
agent:
  max_turns: 7
  max_concurrent_agents_by_state: {Merging: 1, v1.2 fixes: 2}
codex:
  # The cheap model.
  command: codex --config 'model="small"' -c features.apps=false app-server
  approval_policy: never
  thread_sandbox: workspace-write
  turn_sandbox_policy:
    type: workspaceWrite
    networkAccess: true
    writableRoots: [/srv/cache]
  stall_timeout_ms: -1
# The end.
---

Fix {{ issue.identifier }}.\x20\x20
---
"""


class Imported:
    def __init__(self, front="", prompt="Work."):
        front = textwrap.dedent(front).strip("\n")
        tracker = "" if "tracker:" in front else f"\n{LINEAR}"
        self.text, self.notes = convert(PATH, f"---\n{front}{tracker}\n---\n{prompt}\n")

    @property
    def workflow(self):
        return load_workflow(PATH, source=self.text, environ=KEYS)

    @property
    def agent(self):
        return self.workflow.base.agents[self.workflow.base.kind]

    def said(self, topic):
        return "\n".join(note.text for note in self.notes if note.topic == topic)


def with_command(command):
    return Imported(f"codex: {{command: {json.dumps(command)}}}")


def settings(text):
    return yaml12.to_python(split_source(PATH, text)[0])


def test_a_typical_workflow_keeps_its_meaning_and_loads_with_no_complaint():
    workflow = load_workflow(PATH, source=convert(PATH, TYPICAL).text, environ=KEYS)
    assert not workflow.warnings and not workflow.deprecations
    tracker, codex = workflow.tracker, workflow.base.agents[workflow.base.kind]
    assert (tracker.options, tracker.assignee) == ({"project_slugs": ["123e45"]}, "me")
    assert tracker.active_states == ("Todo", "Merging", "v1.2 fixes")
    assert tracker.dispatch.required_labels == ("ready", "agent:go")
    assert {state: each.state_cap for state, each in workflow.by_state.items()} == {"merging": 1, "v1.2 fixes": 2}
    assert (workflow.base.max_turns, codex.bridge_command, codex.stall_timeout_ms) == (7, "codex-acp", 0)
    assert codex.provider_config == {
        "model": "small",
        "features": {"apps": False},
        "sandbox_workspace_write": {"network_access": True, "writable_roots": ["/srv/cache"]},
    }
    assert workflow.sandbox.write == ("/srv/cache",) and workflow.sandbox.enabled


def test_the_prompt_the_hooks_and_the_comments_are_kept():
    text = convert(PATH, TYPICAL).text
    assert text.endswith("# The end.\n---\n\nFix {{ issue.identifier }}.  \n---\n")
    assert settings(text)["hooks"] == settings(TYPICAL)["hooks"]
    assert sorted(re.findall("# .*", text)) == sorted(re.findall("# .*", TYPICAL))
    assert "    # The cheap model.\n    bridge_command: codex-acp\n" in text
    assert "  # Before each run.\n  before_run: >-\n" in text


@pytest.mark.parametrize(
    "hooks",
    [
        "hooks: {after_create: 'a: b', before_run: \"x\\ny\\n\"}",
        "x-both: &both |\n  make\n  make test\nhooks:\n  before_run: *both\n  after_run: *both",
        "hooks:\n  before_run: |+\n    make\n\n\n  after_run: |2\n      indented\n    \n    not",
        'hooks:\n  before_run: "one\u2028\n    two"\n  after_run: "1e5"',
    ],
)
def test_a_hook_is_the_same_however_it_was_written(hooks):
    assert settings(Imported(hooks).text)["hooks"] == settings(f"---\n{hooks}\n---\n")["hooks"]


def test_a_file_saved_on_windows_or_in_other_letter_case_gives_the_same_workflow():
    clean = convert(PATH, TYPICAL)
    assert convert(PATH, "\ufeff" + TYPICAL.replace("\n", "\r\n")) == clean
    shouted = re.sub(r"(?m)^ *[a-z_]+:(?= |$)", lambda key: key[0].upper(), TYPICAL)
    assert convert(PATH, shouted.replace("KIND: linear", "Kind: Linear")) == clean


@pytest.mark.parametrize(
    ("command", "bridge", "config"),
    [
        ("codex app-server", "codex-acp", None),
        ("codex -m big app-server --config=effort=high", "codex-acp", {"model": "big", "effort": "high"}),
        ("codex --model=codex --search app-server", "codex-acp", {"model": "codex", "web_search": "live"}),
        ("codex -c 'a={b=1}' -ca.c=[2] app-server", "codex-acp", {"a": {"b": 1, "c": [2]}}),
        ("codex \\\n --disable apps \\\n app-server\n", "codex-acp", {"features": {"apps": False}}),
        ("codex -c at=07:32:00 -c =1 app-server", "codex-acp", {"at": "07:32:00", "": 1}),
        ("codex -c 'price=\"$5\"' app-server", "codex-acp", {"price": "$5"}),
        ('A="b c" env -u KEY P="$HOME/x:$P" codex app-server', 'A="b c" env -u KEY P="$HOME/x:$P" codex-acp', None),
        ("cd codex && . ./env; exec codex app-server", "cd codex && . ./env; exec codex-acp", None),
        ("sudo -u codex mise exec -- codex app-server", "sudo -u codex mise exec -- codex-acp", None),
        ("npx -y @openai/codex@latest app-server", "codex-acp", None),
        ("bash -lc 'A=1 codex -m big app-server'", "bash -lc 'A=1 codex-acp'", {"model": "big"}),
        ('"$CODEX_BIN" -m big app-server', "codex-acp", {"model": "big"}),
        ("/home/acp/bin/codex app-server", "codex-acp", None),
        ("/opt/jail -m big app-server", "CODEX_PATH=/opt/jail codex-acp", {"model": "big"}),
        ("exec ~/codex-wrapper.sh", "exec env CODEX_PATH=~/codex-wrapper.sh codex-acp", None),
        ("npx codex-acp", "npx codex-acp", None),
    ],
)
def test_the_command_becomes_the_bridge_and_its_flags_become_settings(command, bridge, config):
    imported = with_command(command)
    assert (imported.agent.kind, imported.agent.bridge_command) == ("codex", bridge)
    assert imported.agent.provider_config == config
    assert not imported.said("left_out")


def test_a_wrapper_can_be_read_in_the_sandbox():
    assert with_command("/srv/jail app-server").workflow.sandbox.read == ("/srv/jail",)


def test_a_flag_that_is_not_carried_over_is_named():
    imported = with_command('codex --oss -m "$MODEL" --profile strict app-server 2>log')
    assert imported.agent.provider_config is None
    assert all(f"`{flag}`" in imported.said("left_out") for flag in ("--oss", "-m $MODEL", "2>log"))
    assert "`--profile strict`" in imported.said("wider")


def test_flags_that_symphony_overrode_do_not_come_into_force():
    imported = with_command(
        "codex --yolo -c sandbox_mode=danger-full-access -c sandbox_workspace_write.network_access=true app-server"
    )
    assert imported.agent.provider_config is None
    assert imported.said("left_out").count("Symphony overrode it") == 3


@pytest.mark.parametrize(
    ("keys", "mode", "asks", "gains_network"),
    [
        ("approval_policy: never", None, False, True),
        ("approval_policy: {reject: {rules: true}}, thread_sandbox: workspace-write", None, False, True),
        ("approval_policy: untrusted, turn_sandbox_policy: {networkAccess: true}", None, True, False),
        ("thread_sandbox: danger-full-access", "danger-full-access", False, False),
        ("thread_sandbox: danger-full-access, turn_sandbox_policy: {type: workspaceWrite}", None, False, True),
        ("approval_policy: never, turn_sandbox_policy: {type: readOnly}", "read-only", True, True),
    ],
)
def test_the_sandbox_and_approval_keys_widen_nothing_unsaid(keys, mode, asks, gains_network):
    imported = Imported(f"codex: {{{keys}}}")
    assert (imported.agent.provider_config or {}).get("sandbox_mode") == mode
    assert imported.workflow.approvals.ask == (("*",) if asks else ())
    assert ("had no network" in imported.said("wider")) == gains_network
    assert imported.workflow.sandbox.enabled


@pytest.mark.parametrize(
    "front",
    [
        "codex: {command: claude -p --output-format stream-json --dangerously-skip-permissions --model opus}",
        "claude: {command: claude, model: opus, permission_mode: bypassPermissions}",
        "agent: {backend: claude-code}\nclaude: {model: opus, dangerously_skip_permissions: true}\ncodex: {model: x}",
        "agent: {kind: claude}\ncodex: {command: claude --model opus --permission-mode bypassPermissions}",
        "claude_code: {model: opus, permission_mode: bypassPermissions}",
    ],
)
def test_a_fork_that_ran_claude_still_does(front):
    imported = Imported(front)
    assert (imported.agent.kind, imported.agent.bridge_command) == ("claude", "claude-agent-acp")
    assert imported.agent.provider_config == {"model": "opus", "permissions": {"defaultMode": "default"}}
    assert not imported.said("wider") and not imported.workflow.warnings


def test_claude_keeps_every_tool_that_it_was_denied():
    imported = Imported("""
        claude:
          command: claude --disallowedTools "Bash(git push:*),WebFetch" --disallowed-tools Task
          disallowed_tools: [Edit]
          allowed_tools: Read, Grep
          permission_mode: acceptEdits
    """)
    assert imported.agent.provider_config["permissions"] == {
        "defaultMode": "acceptEdits",
        "allow": ["Read", "Grep"],
        "deny": ["Bash(git push:*)", "WebFetch", "Task", "Edit"],
    }
    assert "Lorenz grants each request" in imported.said("wider")


@pytest.mark.parametrize(
    ("front", "error"),
    [
        ("codex: {command: python3 adapter.py --fast}", "bridgeCommand is required"),
        ("codex: {command: my-runner --agent codex}", "bridgeCommand is required"),
        ("agent: {adapter: pi}\nclaude: {command: claude}", "agents.pi is required"),
        ("pi: {command: pi}", "agents.pi.bridgeCommand is required"),
        ("tracker: {kind: linear, project_slug: a, trigger_labels: [go]}", "trigger_labels"),
        ("tracker: {kind: linear, project_slug: a, required_labels: ['']}", "blank labels"),
        ("tracker: {kind: asana, provider: {project_gid: '7'}}", "unsupported tracker.kind: asana"),
        ("agent: {max_concurrent_agents_by_state: {Todo: 0}}", "between 1 and 1000"),
        ("agent: {max_concurrent_agents_by_state: [Todo]}", "max_concurrent_agents_by_state"),
    ],
)
def test_what_could_run_another_agent_or_more_issues_does_not_load_until_it_is_settled(front, error):
    with pytest.raises(WorkflowError, match=error):
        _ = Imported(front).workflow


def test_a_forks_own_keys_are_listed_and_never_taken_for_lorenzs():
    imported = Imported("sandbox: {enabled: false}\ndelivery: {approval: checks}\nagent: {max_total_tokens: 5}")
    assert imported.workflow.sandbox.enabled and imported.workflow.delivery is None
    assert "delivery:" in imported.said("left_out")
    assert "sandbox:" in imported.said("wider") and "agent.max_total_tokens:" in imported.said("wider")


@pytest.mark.parametrize(
    ("tracker", "options", "api_key", "endpoint"),
    [
        (
            "kind: github, required_labels: [go, b], provider: {repo: a/b, token: own, api_url: 'https://x.test/v3'}",
            {"repo": "a/b", "label": "go"},
            "own",
            "https://x.test/v3",
        ),
        (
            "kind: gitlab, provider: {project_path: a/b/c, api_url: 'https://x.test/api/v4'}",
            {"repo": "a/b/c", "label": "agent"},
            "gl-key",
            "https://x.test/api/v4",
        ),
        (
            "kind: jira, provider: {base_url: 'https://x.test', email: a@x.test, project_key: ENG}",
            {"base_url": "https://x.test", "email": "a@x.test", "project_keys": ["ENG"]},
            "jira-key",
            None,
        ),
        (
            "kind: linear, provider: {project_slug: new, endpoint: 'https://x.test'}, project_slug: old",
            {"project_slugs": ["new"]},
            "lin-key",
            "https://x.test",
        ),
    ],
)
def test_each_tracker_gets_its_options_and_symphonys_variables(tracker, options, api_key, endpoint):
    loaded = Imported(f"tracker: {{{tracker}, active_states: 'Open, Doing'}}").workflow.tracker
    assert options.items() <= loaded.options.items()
    assert (loaded.api_key, loaded.endpoint, loaded.active_states) == (api_key, endpoint, ("Open", "Doing"))


def test_it_says_which_hooks_meet_the_sandbox_and_what_they_will_need():
    said = Imported("""
        hooks:
          after_create: git clone git@example.com:a.git .
          before_run: make 2>/dev/null
          after_run: git push && gh pr create
          before_remove: cp log ~/logs/
    """).said("different")
    hooks = dict(re.findall(r"hooks\.(\w+): It runs in Lorenz's sandbox[^.]*\.(.*)", said))
    assert hooks.keys() == {"before_run", "after_run", "before_remove"} and not hooks["before_run"]
    assert "~/.ssh" in hooks["after_run"] and "~/.config/gh" in hooks["after_run"]
    assert "sandbox.write" in hooks["before_remove"]
    assert "`.git` to `sandbox.write`" in Imported("hooks: {after_create: git worktree add .}").said("different")
    assert "No sandbox" in Imported("worker: {ssh_hosts: [a]}").said("wider")


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("# Just a page\n", "no settings were found"),
        ("---\ntitle: A page\n---\n", "tracker.kind is required"),
        ("---\nx: &x {required_labels: [a]}\ntracker: {kind: linear, <<: *x}\n---\n", r"merge key .*WORKFLOW.md:3"),
        (f"---\n{LINEAR}\nagent: {{max_turns: 1, maxTurns: 2}}\n---\n", "duplicate key agent.max_turns"),
        (convert(PATH, TYPICAL).text, "already a workflow of Lorenz's"),
    ],
)
def test_what_is_no_workflow_of_symphonys_is_refused(source, error):
    with pytest.raises(WorkflowError, match=error):
        convert(PATH, source)


def test_loaded_as_it_is_each_of_symphonys_keys_is_refused_with_its_replacement():
    with pytest.raises(WorkflowError) as caught:
        load_workflow(PATH, source=TYPICAL, environ=KEYS)
    lines = TYPICAL.split("\n")
    fixes = {lines[each.line - 1].split(":")[0].strip(): each.fix for each in caught.value.problems}
    for key in (
        *("tracker.provider", "tracker.required_labels", "agent.max_concurrent_agents_by_state"),
        *("codex.command", "codex.approval_policy", "codex.thread_sandbox", "codex.turn_sandbox_policy"),
    ):
        fix = fixes[key.partition(".")[2]]
        assert fix.startswith(advice_for(key)) and "lorenz import" in fix


@pytest.mark.parametrize(
    ("front", "expected"),
    [
        ("codex: {command: codex app-server}", "`codex-acp`"),
        ("agents: {codex: {bridge_command: 'A=1 npx @openai/codex -m x app-server'}}", "`codex-acp`"),
        ("codex: {command: /srv/codex-app-server.sh}", "`codex-acp`"),
        ("codex: {command: 'if true; then codex app-server; fi'}", "`codex-acp`"),
        ("status_overrides: {Todo: {codex: {command: codex app-server}}}", "`codex-acp`"),
        ("codex: {command: claude -p}", "`claude-agent-acp`"),
        ("agent: {backend: claude}", "Use `agent.kind`"),
        ("agents: {codex: {thread_sandbox: read-only}}", "`agents.codex.provider_config.sandbox_mode`"),
        ("tracker: {kind: github, repo: a/b, token: x}", "`trackers.github.api_key`"),
    ],
)
def test_the_loader_names_what_to_write(refused, front, expected):
    assert expected in str(refused(front))


@pytest.mark.parametrize(
    ("front", "warning"),
    [
        ("claude: {model: opus}", "claude has settings, but codex runs"),
        ("claude: {command: claude}", "claude has settings, but codex runs"),
        ("opencode: {command: opencode run}", "which is otherwise codex"),
        ("agent: {kind: claude}\ncodex: {command: codex app-server}", "`codex-acp`"),
    ],
)
def test_a_file_that_still_loads_says_which_agent_runs(load, front, warning):
    assert warning in "\n".join(load(front).warnings)


@pytest.mark.parametrize("command", ["acp-adapter -- codex app-server", "my-bridge --agent codex", "./bridge.sh"])
def test_a_bridge_that_names_codex_is_still_a_bridge(load, command):
    assert not load(f"codex: {{command: {command}}}").warnings


def test_the_manual_has_each_key_and_its_replacement():
    page = (Path(__file__).parents[2] / "docs" / "symphony.md").read_text()
    own = ("tracker.", "agent.max", "codex.", "claude.")
    rows = {key: row for key, row in REPLACEMENTS.items() if key.startswith(own)}
    assert [key for key in (*SAME, *rows) if key.rpartition(".")[2] not in page] == []
    assert [row.target for row in rows.values() if row.target and row.target.rpartition(".")[2] not in page] == []


@pytest.mark.parametrize(("given", "expected"), [(5000, 60_000), (180_000, 180_000)])
def test_a_long_wait_for_the_agents_start_is_kept_and_a_short_one_is_not(given, expected):
    imported = Imported(f"codex: {{read_timeout_ms: {given}}}")
    assert imported.agent.setup_timeout_ms == expected
    assert ("each step gets 60 s" in imported.said("left_out")) == (given < expected)


@pytest.mark.parametrize("kind", sorted(BRIDGES.keys() - {"claude", "codex"}))
@pytest.mark.parametrize(
    "front", ["codex: {command: KIND run --model small}", "agent: {backend: KIND-cli}\nKIND: {model: small}"]
)
def test_a_fork_that_ran_another_known_agent_keeps_it_and_its_model(kind, front):
    imported = Imported(front.replace("KIND", kind))
    assert (imported.agent.bridge_command, imported.agent.provider_config) == (
        BRIDGES[kind].command,
        {"model": "small"},
    )
    assert not imported.said("left_out")


def test_a_forks_own_list_of_states_to_start_in_is_not_dropped():
    with pytest.raises(WorkflowError, match="candidate_states"):
        _ = Imported("tracker: {kind: linear, project_slug: a, candidate_states: [Ready]}").workflow


def test_an_agent_that_runs_gh_keeps_its_token_unless_that_is_the_trackers():
    prompt = "Read `gh pr view --comments`."
    imported = Imported(prompt=prompt)
    assert {"GH_TOKEN", "GITHUB_TOKEN"} <= {*imported.agent.pass_env} and "GITLAB_TOKEN" not in imported.agent.pass_env
    assert "`pass_env` gives" in imported.said("different") and not imported.workflow.warnings
    assert not Imported().agent.pass_env
    assert not Imported("tracker: {kind: github, provider: {repo: acme/shop}}", prompt).agent.pass_env
