"""What opencode must be told beyond the protocol. Pure. See opencode_plugin.mjs too."""

from typing import Any
from urllib.parse import quote

from lorenz.model.json_values import Json, objects_at, text_at
from lorenz.model.settings import AgentRecord
from lorenz.session.acp.wire import encode

CONFIG_VARIABLE = "OPENCODE_CONFIG_CONTENT"
PLUGIN_READY = "_lorenz/opencode/ready"
NO_PLUGIN = (
    "opencode has not loaded Lorenz's plug-in, without which it asks about no command and reports only a turn's last "
    f"model call. Let bridge_command name `opencode acp`, with no --pure and no {CONFIG_VARIABLE} of its own"
)


def environment(config: Json, plugin: str, password: str) -> dict[str, str]:
    """`plugin` is the path of opencode_plugin.mjs on the agent's machine."""
    plugins = config["plugin"] if isinstance(config.get("plugin"), list) else []
    return {
        CONFIG_VARIABLE: encode(config | {"plugin": [*plugins, f"file://{quote(plugin)}"]}).decode(),
        # It also serves HTTP on loopback, where any other process could otherwise give it commands.
        "OPENCODE_SERVER_PASSWORD": password,
        # Before it loads a plug-in it fetches a package that ours does not need. With no registry that takes minutes.
        "npm_config_fetch_retries": "0",
    }


def missing_model(record: AgentRecord, ready: Any, session: Any) -> str | None:
    """An error if opencode lacks the chosen model. It would silently use a free one of its makers' service."""
    wanted = text_at(ready, "model")
    options = (each for each in objects_at(session, "configOptions") if each.get("category") == "model")
    offered = {text_at(choice, "value") for option in options for choice in objects_at(option, "options")}
    if wanted in offered:
        return None
    cause = f"opencode does not offer the model {wanted}" if wanted else "no model has been chosen for opencode"
    return (
        f"{cause}, so it would send the work to one that you did not choose. Log in with `opencode auth login`, "
        f"and set agents.{record.kind}.provider_config.model to one that `opencode models` lists"
    )
