"""What only some jobs import. The supervisor imports it ahead, for those that its workflow will have. They then share
one copy, and an upgrade cannot change it under them.
"""

from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from typing import NamedTuple

from lorenz.hosts.open import DRIVERS_WITHOUT_SSH
from lorenz.model.session import SessionSpec
from lorenz.model.settings import AgentRecord, Hooks, Workflow
from lorenz.workflow.review_prompt import review_template
from lorenz.workflow.templates import engine_named, is_template

ENGINES = ("liquid", "jinja2")


class Extras(NamedTuple):
    """Template engines, plug-ins and modules, by name."""

    engines: frozenset[str] = frozenset()
    executors: frozenset[str] = frozenset()  # Plug-ins.
    modules: tuple[str, ...] = ()

    def load(self) -> None:
        for name in self.engines:
            engine_named(name)
        for name in self.modules:
            import_module(name)
        if self.executors:
            from lorenz.workflow.plugins import PluginError, agent_executor

            for name in self.executors:
                with suppress(PluginError):  # The run that uses it fails with that.
                    agent_executor(name)


# A worker agent may be sent any workflow, so it loads every engine.
FOR_WORKER_AGENT = Extras(frozenset(ENGINES), modules=("lorenz.session.remote_home",))


def for_workflow(workflow: Workflow) -> Extras:
    agents = (agent for profile in (workflow.base, *workflow.by_state.values()) for agent in profile.agents.values())
    review_engine = review_template(workflow)[0] if workflow.review else None
    modules = () if workflow.worker.driver in DRIVERS_WITHOUT_SSH else ("lorenz.hosts.ssh.host",)
    return Extras(_engines(workflow.hooks, workflow.prompt_engine, review_engine), _executors(agents), modules)


def for_session(spec: SessionSpec) -> Extras:
    """A Session imports its engines at its start, since the workflow may have changed after the supervisor's."""
    if spec.review:
        return Extras(_engines(spec.hooks, spec.review.engine))
    return Extras(_engines(spec.hooks, "jinja2" if spec.prompt is None else None))


def _engines(hooks: Hooks, *prompt_engines: str | None) -> frozenset[str]:
    hook_engine = "liquid" if any(map(is_template, hooks.scripts.values())) else None
    return frozenset(name for name in (hook_engine, *prompt_engines) if name)


def _executors(agents: Iterable[AgentRecord]) -> frozenset[str]:
    return frozenset(agent.executor for agent in agents) - {"acp"}
