import os
import re
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lorenz.model.settings import AgentRecord, Overrides, Routing, Workflow
from lorenz.workflow.errors import WorkflowError
from lorenz.workflow.keys import WORKFLOW, Table
from lorenz.workflow.load import check_reload, load_workflow, parse_workflow
from lorenz.workflow.lookup import find_workflow
from lorenz.workflow.template_checks import check_templates
from lorenz.workflow.templates import SAMPLE_ISSUE, render_prompt

EXAMPLES = Path(__file__).with_name("examples")
SINK = EXAMPLES / "WORKFLOW.kitchen-sink.md"
HOME = {"HOME": "/home/me"}


def key_paths(table, path=()):
    for name, key in table.keys.items():
        yield from key_paths(key, (*path, name)) if isinstance(key, Table) else [(*path, name)]
    if table.each:
        yield from key_paths(table.each, (*path, "x"))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("local", 'Your task is SAMPLE-1, "A sample issue". It is now in Todo.'),
        ("linear-legacy", "This is attempt 2."),
        ("kitchen-sink", "1. SAMPLE-0 (Done)\n\nReproduce the bug with a test, then fix it.\n\n2 agents try"),
    ],
)
def test_the_examples_parse_and_render(name, expected):
    workflow = parse_workflow(EXAMPLES / f"WORKFLOW.{name}.md", environ=HOME)
    assert expected in render_prompt(workflow, SAMPLE_ISSUE, attempt=2, slot=1, ensemble_size=2)
    assert check_templates(workflow) == []
    assert msgspec.json.decode(msgspec.json.encode(workflow), type=Workflow) == workflow


def test_a_full_file_is_read_as_written():
    workflow = parse_workflow(SINK, environ=HOME | {"LINEAR_API_KEY": "lin-123"})
    assert (workflow.tracker.provider, workflow.tracker.api_key) == ("linear", "lin-123")
    assert workflow.tracker.dispatch == Routing(
        accept_unrouted=False, only_routes=("backend", "claude"), route_label_prefix="Team:"
    )
    assert (workflow.poll_interval_ms, workflow.worker.max_workers) == (20_000, 6)
    assert workflow.workspace.root == "/home/me/lorenz-workspaces/product"
    review = workflow.profile(" AGENT review")
    assert (review.kind, review.state_cap, review.max_turns, review.ensemble_size) == ("reviewer", 2, 3, 2)
    assert review.agents["reviewer"] == AgentRecord(
        kind="reviewer",
        bridge_command="claude-agent-acp",
        turn_timeout_ms=900_000,
        stall_timeout_ms=600_000,
        provider_config={"permissions": {"defaultMode": "plan"}},
    )
    assert workflow.secrets == ("lin-123",)


def test_old_forms_work_and_are_named():
    workflow = parse_workflow(EXAMPLES / "WORKFLOW.linear-legacy.md", environ=HOME)
    codex = workflow.base.agents["codex"]
    assert (codex.turn_timeout_ms, codex.stall_timeout_ms, workflow.poll_interval_ms) == (1_800_000, 0, 15_000)
    assert list(workflow.deprecations)[2:] == ["codex.stall_timeout_ms", "tracker.project_slug"]
    assert workflow.deprecations["tracker.project_slug"].startswith(
        "`tracker.project_slug` is deprecated; use `trackers.linear.project_slug` instead. "
    )


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\n \n" + text.replace("---\n", "--- \t\n"),
        lambda text: re.sub(r"(?m)^ *(tracker|polling|kind|max_turns|id_prefix|root):", lambda m: m[0].upper(), text),
        lambda text: text.replace("max_turns", "maxTurns").replace("status_overrides", "statusOverrides"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(save, tmp_path):
    def meaning(text):
        (tmp_path / "WORKFLOW.md").write_bytes(text.encode())
        workflow = parse_workflow(tmp_path / "WORKFLOW.md", environ=HOME)
        return msgspec.structs.replace(workflow, source="", digest="", lines={}, warnings=len(workflow.warnings))

    assert meaning(save(SINK.read_text())) == meaning(SINK.read_text())


def test_states_and_routes_are_text_as_typed(load):
    tracker = load("tracker: {kind: memory, active_states: [1.10, no, 010], dispatch: {only_routes: [010, True]}}")
    assert tracker.tracker.active_states == ("1.10", "no", "010")
    assert tracker.tracker.dispatch.only_routes == ("010", "true")


def test_every_mistake_is_reported_at_once_with_its_line(refused):
    error = refused(
        """
        polling: {interval_ms: soon}
        agent:
          max_turn: 3
          kind: clode
          ensemble_size: 101
        server: {port: 70000}
        tools: {locl: {}}
        flags: {claim_store.path: 1}
        """,
        "Title\n{{ issue.title | upcas }}",
    )
    assert [(problem.line, problem.stage, problem.message) for problem in error.problems][:5] == [
        (2, "load", "polling.interval_ms must be a number"),
        (4, "load", "agent contains unsupported keys: max_turn"),
        (5, "dispatch", "agents.clode is required"),
        (6, "load", "agent.ensemble_size must be an integer between 1 and 100"),
        (7, "load", "server.port must be a valid port number (0-65535)"),
    ]
    text = str(error)
    assert "max_turn (/project/WORKFLOW.md:4). Did you mean max_turns?" in text
    assert "unsupported tool pack: locl (known tool packs: " in text
    assert 'template_parse_error: undefined filter: upcas template="{{ issue.title | upcas }}"' in text
    assert "(/project/WORKFLOW.md:13). Did you mean upcase?" in text
    assert "lorenz flags: 1 problem(s):\n  - flag claim_store.path (from front matter) must be a string" in text


@pytest.mark.parametrize(
    ("front", "message"),
    [
        ("a: 1\na: 2", "workflow_parse_error: duplicate key a (/project/WORKFLOW.md:3)"),
        ("agent:\n\tkind: x", "Indent with spaces"),
        ("agent:\n  kind:\xa0x\n  max_turns: 1", "Line 3 has a no-break space"),
        ("```yaml\nagent: {}\n```", "Remove the ``` lines"),
        ("hooks:\n  before_run: {{ issue.title }}", "quote a value that starts with {{"),
        ("polling: {interval_ms: 30.000}", "30.000 could mean 30 or 30000"),
        ("polling: {interval_ms: .nan}", "must be a positive integer no greater than 604800000 (1 week)"),
        ("tracker: {}", "tracker.kind is required"),
        ("tracker: {kind: locl}", "unsupported tracker.kind: locl (known kinds: "),
        ("tracker: {kind: memory, pth: x}", 'unsupported tracker option(s) for kind "memory": pth'),
        ("tracker: {kind: local, idPrefix: '-'}", 'tracker.id_prefix "-" is invalid'),
        ("tracker: {kind: a}\ntrackers: {b: {}}", "trackers.a is required by tracker.kind"),
        ("tracker: {kind: local}\ntrackers: {local: {}}", "trackers.local.provider is required"),
        ("tracker: {kind: memory, dispatch: {only_routes: [' ']}}", "must not contain blank routes"),
        ("tracker: {kind: memory, dispatch: {required_labels: [a, '']}}", "must not contain blank labels"),
        ("tracker: {kind: memory, dispatch: {accept_unrouted: no}}", "accept_unrouted is invalid: expected a boolean"),
        ("tools: {local: {pth: x}}", "tools.local.pth is not supported (known keys: "),
        ("workspace: {isolation: none}\nhooks: {after_run: x}", "does not support hooks; remove after_run"),
        ("agent: {skills: ['']}", "agent.skills must not contain blank paths"),
        ("agents: {x: {executor: exec}}", "unsupported agents.x.executor: exec (known executors: acp)"),
        ("agents: {x: {bridge_command: ' '}}", "agents.x.bridgeCommand is required"),
        ("claude: {command: ''}", "claude.command is required"),
        ("agents: {x: {model: a}}", "agents.x: unsupported agent option(s) for the acp executor: model"),
        ("codex: {model: a}", "codex contains unsupported keys: model"),
        ("status_overrides: {' ': {}}", "status_overrides state names must not be blank"),
        ("status_overrides: {todo: {agent: {skills: []}}}", "todo.agent contains unsupported keys: skills"),
        ("status_overrides: {todo: {agents: {codex: {executor: acp}}}}", "codex contains unsupported keys: executor"),
        ("worker: {kind: a, ssh_hosts: [h]}", "worker.kind cannot be combined with worker.ssh_hosts"),
        ("worker: {ssh_hosts: [-v]}", "invalid_ssh_destination: '-v'"),
        ("worker: {worker_pool: {driver: docker}}", "Options go in an entry of `workers`"),
        ("worker: {kind: a}", 'worker.kind "a" does not match any workers entry'),
        ("worker: {worker_pool: {driver: nope}}", "worker_pool_driver_unavailable: nope"),
        ("worker: {worker_pool: {min: 3, max: 2}}", "worker.worker_pool.max must be >= worker.worker_pool.min"),
        ("worker: {worker_pool: {max_in_flight: 2}}", "requires the explicit worker.worker_pool.co_residence opt-in"),
    ],
)
def test_a_mistake_has_its_stable_message(refused, front, message):
    error = refused(front)
    assert message in str(error)
    assert all(problem.line for problem in error.problems)


@pytest.mark.parametrize(
    ("data", "start"),
    [
        (None, "missing_workflow_file: {path} ENOENT"),
        (b"---\ntracker: {kind: memory}\n", "workflow_parse_error: the front matter has no closing --- line"),
        (b"---\n- a\n---\n", "workflow_front_matter_not_a_map: front matter must be a map"),
        (b"---\n---\ncaf\xe9", "workflow_parse_error: the file is not UTF-8 ({path}:3)"),
        (b"---\n---\ntracker: {kind: memory}\n---\n", "tracker.kind is required ({path}). No settings were found"),
        (b"x" * 1_000_001, "workflow_parse_error: the file is over 1000000 bytes"),
    ],
    ids=["missing", "unclosed", "list", "latin-1", "doubled fence", "huge"],
)
def test_an_unusable_file_is_refused(tmp_path, data, start):
    path = tmp_path / "WORKFLOW.md"
    if data:
        path.write_bytes(data)
    with pytest.raises(WorkflowError) as caught:
        load_workflow(path)
    assert str(caught.value).startswith(start.format(path=path))


@pytest.mark.parametrize(
    ("front", "warning"),
    [
        ("poling: {}", "poling is ignored (/project/WORKFLOW.md:2). Did you mean polling?"),
        ("observability: {refresh_ms: 5}", "observability.refresh_ms has no effect"),
        ("workspace: {root: $HOME/x}", "workspace.root is used as typed"),
        ("polling: {intervalMs: 1, interval_ms: 2}", "polling.intervalMs is ignored"),
        (
            "agents: {claude: {provider_config: {permissions: {deny: [Bash]}}}}\n"
            "status_overrides: {todo: {agents: {claude: {provider_config: {model: m}}}}}",
            "`permissions` is dropped",
        ),
        ("status_overrides: {todo: {agents: {nope: {}}}}", "agents.nope is not defined"),
        ("status_overrides: {In Progres: {}}", "Did you mean in progress?"),
        ("flags: {claim_store.backend: turso}", "claims are always kept in the ledger"),
        (
            "tracker: {kind: a, dispatch: {only_routes: []}}\ntrackers: {a: {provider: memory, dispatch: {}}}",
            "tracker.dispatch is ignored",
        ),
    ],
)
def test_what_would_be_silently_misread_gets_a_warning(load, front, warning):
    (only,) = load(front).warnings
    assert warning in only


def test_empty_sections_anchors_and_unused_trackers_are_no_fault(load):
    workflow = load("""
        hooks:
        shared: &shared
          turn_timeout_ms: 5
        agents: {codex: *shared}
        tracker: {kind: a}
        trackers: {a: {provider: memory}, b: {active_states: 3}}
    """)
    assert (workflow.warnings, workflow.base.agents["codex"].turn_timeout_ms) == ((), 5)


def test_agent_records_are_layered(load):
    workflow = load("""
        codex: {turn_timeout_ms: 1, stall_timeout_ms: 1}
        claude: {model: old}
        agents:
          stall_timeout_ms: 2
          tool_timeout_ms: 2
          codex: {tool_timeout_ms: 3, command: loses, bridge_command: wins, pass_env: [LINEAR_API_KEY]}
          other: {command: my-bridge}
          second: {command: /opt/claude-agent-acp}
        status_overrides:
          todo: {claude: {model: new}, agent: {ensemble_size: 3, max_retry_backoff_ms: 7}}
    """)
    codex, claude, gemini, *_, other, second = workflow.base.agents.values()
    assert (codex.turn_timeout_ms, codex.stall_timeout_ms, codex.tool_timeout_ms) == (1, 2, 3)
    assert (codex.bridge_command, codex.pass_env) == ("wins", ("LINEAR_API_KEY",))
    assert claude.provider_config == {"model": "old", "permissions": {"defaultMode": "dontAsk"}}
    assert (gemini.bridge_command, gemini.usage_accounting) == ("gemini --acp", "per-turn")
    assert (other.provider_config, other.usage_accounting) == (None, "per-turn")
    assert second.provider_config == {"permissions": {"defaultMode": "dontAsk"}}  # The model is the user's choice.
    todo = workflow.profile("Todo")
    assert todo.agents["claude"].provider_config == claude.provider_config | {"model": "new"}
    assert (todo.ensemble_size, todo.max_retry_backoff_ms, todo.state_cap) == (3, 7, None)


def test_the_sandboxs_paths_start_at_the_workflow_and_leave_the_home_to_each_machine(load):
    workflow = load("sandbox: {read: [~/.npmrc, tools, '~/.ssh/*'], write: [/srv/cache]}")
    folder = os.path.dirname(workflow.path)
    assert workflow.sandbox.read[:2] == ("~/.npmrc", f"{folder}/tools") and workflow.sandbox.write == ("/srv/cache",)
    assert folder in workflow.sandbox.private and "patterns do not expand" in workflow.warnings[0]


def test_paths_and_the_command_line(load, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    front = "workspace: {root: $UNSET}\nserver: {traceDir: ~/t, static_dir: ui}\nagent: {skills: [a, ./a, ~/b]}"
    workflow = load(front, overrides=Overrides(port=0, logs_root="/logs"))
    assert (workflow.workspace.root, workflow.log_file) == ("/home/me/.lorenz/workspaces", "/logs/log/lorenz.log")
    server = workflow.server
    assert (server.port, server.trace_dir, server.static_dir) == (0, "/home/me/t", str(Path.cwd() / "ui"))
    assert workflow.skills == ("/project/a", "/home/me/b")
    assert load("workspace: {root: /a}", LORENZ_WORKSPACE_ROOT="/b").workspace.root == "/b"
    monkeypatch.setenv("LORENZ_WORKFLOW", "env.md")
    assert (find_workflow(None), find_workflow("a.md")) == (Path.cwd() / "env.md", Path.cwd() / "a.md")


@pytest.mark.parametrize(
    ("front", "expected"),
    [
        ("worker: {max_concurrent_agents_per_host: 3}", ("local", 3, 1)),
        ("worker: {worker_pool: {max: 4, spend: {max_concurrent_workers: 2}}}", ("local", 2, 1)),
        ("worker: {ssh_hosts: [a, b], worker_pool: {ttl_ms: 5}}", ("static-ssh", 2, 10)),
        ("worker: {kind: box}\nworkers: {box: {driver: docker, image: x}}", ("docker", 1, 1)),
    ],
)
def test_the_pool_follows_from_the_worker_keys(load, front, expected):
    worker = load(front, using=parse_workflow).worker
    assert (worker.driver, worker.max_workers, worker.runs_per_worker) == expected


def test_the_ledgers_path_comes_from_the_command_line_then_the_file_then_the_environment(load):
    front, environ = "flags: {claim_store.path: ~/file.db}", {"LORENZ_FLAG_CLAIM_STORE__PATH": "/env.db"}
    assert load(front, overrides=Overrides(flags=("claim_store.path=/flag.db",)), **environ).ledger_path == "/flag.db"
    assert load(front, **environ).ledger_path == "/home/me/file.db"
    assert (load(**environ).ledger_path, load().ledger_path) == ("/env.db", None)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (Overrides(flags=("claim_store.pth=/a",)), "(from --flag) is unknown. Did you mean claim_store.path?"),
        (Overrides(flags=("claim_store.path",)), "has no value. Write --flag claim_store.path=<value>."),
        (Overrides(features=("nope",)), "feature nope (from --feature) is unknown. Remove it."),
    ],
)
def test_a_mistyped_flag_is_refused(refused, overrides, message):
    assert str(refused(overrides=overrides)).endswith(message)


def test_files_to_copy_are_named_from_the_top_of_the_repository(load):
    workspace = load("workspace: {repo: ., copy: [.env, ./.env, ' config//local.env ', certs/]}").workspace
    assert (workspace.copy, load().workspace.copy) == ((".env", "config/local.env", "certs"), ())


@pytest.mark.parametrize("name", ["/etc/hosts", "../x", "a/../../x", "~/.env", ".git/config", ".", " "])
def test_a_file_to_copy_must_be_in_the_repositorys_folder(refused, name):
    (problem,) = refused(f"workspace:\n  repo: .\n  copy: ['{name}']").problems
    assert problem.line == 4 and problem.message.endswith("is not a file in the repository's folder")


@pytest.mark.parametrize(
    ("front", "message"),
    [
        ("workspace: {copy: [.env]}", "workspace.copy needs workspace.repo"),
        ("workspace: {repo: ., copy: .env}", "workspace.copy must be a list of strings"),
        ("retention: {workspace_days: -1}", "retention.workspace_days must be a non-negative integer"),
        ("retention: {workspace_days: 7d}", "retention.workspace_days must be a number"),
    ],
)
def test_mistakes_in_what_is_copied_and_kept(refused, front, message):
    assert [(problem.line, problem.message) for problem in refused(front).problems] == [(2, message)]


def test_removed_workspaces_are_kept_for_a_week_unless_the_file_says_otherwise(load):
    fronts = ("", "retention: {workspace_days: 0}", "retention: {workspaceDays: 30}")
    assert [load(front).retention.workspace_days for front in fronts] == [7, 0, 30]


def test_a_reload_says_what_needs_a_restart(load):
    assert check_reload(load(), load("polling: {interval_ms: 5}")) == []
    port, flags = check_reload(load(), load("server: {port: 1}\nflags: {claim_store.path: /a}"))
    assert port == "restart needed: server.port changed after startup (/project/WORKFLOW.md:2)"
    assert flags.startswith("restart needed: claim_store.path")
    with pytest.raises(WorkflowError, match=r"^server\.mcp_port changed after startup; restart Lorenz to apply"):
        check_reload(load(), load("server: {mcp_port: 1}"))


VALUES = st.sampled_from([None, True, -1, 0, 2, 1.5, "", " ", "x", "memory", "$X", [], [""], [[]], {}, {"x": None}])


@given(st.lists(st.tuples(st.sampled_from(list(key_paths(WORKFLOW))), st.integers(1, 5), VALUES), max_size=12))
def test_any_front_matter_gives_a_valid_workflow_or_a_workflow_error(entries):
    front = {"tracker": {"kind": "memory"}}
    for path, depth, value in entries:
        *parents, last = path[:depth]
        holder = front
        for name in parents:
            holder[name] = dict(holder[name]) if isinstance(holder.get(name), dict) else {}
            holder = holder[name]
        holder[last] = value
    try:
        workflow = load_workflow(SINK, source=f"---\n{msgspec.json.encode(front).decode()}\n---\n", environ=HOME)
    except WorkflowError as error:
        assert all(problem.message for problem in error.problems)
    else:
        assert msgspec.json.decode(msgspec.json.encode(workflow), type=Workflow) == workflow
        assert workflow.tracker.provider and workflow.base.kind in workflow.base.agents


def test_the_names_of_agents_and_drivers_may_be_in_any_letter_case(load):
    workflow = load("""
        agent: {kind: Claude}
        agents: {codex: {executor: ACP}, mine: {}, Mine: {}}
        status_overrides: {Todo: {agent: {ensemble: [CODEX, Mine, mine]}}}
        worker: {kind: Here}
        workers: {here: {driver: Fake}}
    """)
    assert (workflow.base.kind, workflow.by_state["todo"].ensemble) == ("claude", ("codex", "Mine", "mine"))
    assert (workflow.base.agents["codex"].executor, workflow.worker.driver) == ("acp", "fake")
    assert load("agent: {kind: Codex}\nagents: {Codex: {}}").base.agents["Codex"].bridge_command == "codex-acp"


def test_a_prompt_that_was_pasted_with_no_break_spaces_renders(load):
    prompt = "{% if issue.id == 'x' or true %}{{ issue.identifier | append: ' !' }}{% endif %}".replace(" ", "\xa0")
    rendered = render_prompt(load(prompt=prompt), SAMPLE_ISSUE, attempt=None, slot=0, ensemble_size=1)
    assert rendered == f"{SAMPLE_ISSUE.identifier}\xa0!"


def test_choosing_only_claudes_model_gets_no_warning(load):
    assert not load("agents: {claude: {provider_config: {model: m}}}").warnings
