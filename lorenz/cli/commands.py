"""The table of commands. Each one is imported only when it runs, so that the quick ones stay quick."""

import importlib

import click

from lorenz.cli import importing

# Name -> the module in this package that defines a click command of that name, and its line in `lorenz --help`.
COMMANDS = {
    "demo": ("demo.command", "Watch Lorenz work through a sample board. Needs no account."),
    "init": ("init", "Write a WORKFLOW.md for this folder."),
    "import": ("import_workflow", "Convert an OpenAI Symphony workflow."),
    "add": ("add", "Put a card on the local board."),
    "doctor": ("doctor.command", "Check a workflow and this machine."),
    "top": ("top.command", "Watch and steer the daemon in the terminal."),
    "list": ("list", "List every task, with those that need you first."),
    "why": ("why", "Say why an issue is or is not running."),
    "logs": ("logs", "Show the event log or an issue's transcript."),
    "diff": ("diff", "Show what an issue's agent changed."),
    "land": ("land", "Approve submitted work, and merge it."),
    "rework": ("steer", "Send an issue's work back to its agent."),
    "attach": ("attach.command", "Take over an issue in its agent's own program."),
    "move": ("move", "Move an issue to another state."),
    "restore": ("restore", "Bring back an issue's removed workspace."),
    "say": ("steer", "Send a message to an issue's agent."),
    "cancel": ("steer", "Stop an issue's runs and park it."),
    "retry": ("steer", "Run a parked or failed issue again now."),
    "approve": ("steer", "Grant what an issue's agent asks for."),
    "deny": ("steer", "Refuse what an issue's agent asks for."),
    "pause": ("steer", "Start no new runs."),
    "resume": ("steer", "Start new runs again."),
    "status": ("control", "Show the running daemon."),
    "ps": ("control", "List the daemon's processes."),
    "runs": ("runs", "Show run history, cost and retries."),
    "open": ("open", "Open the dashboard in a browser, and unlock it."),
    "token": ("token", "Print the control token, or rotate it."),
    "trace": ("trace", "View one trace file in a browser. Needs no daemon."),
    "worker": ("worker", "Run agents on this machine, for a daemon on another."),
    "workers": ("workers", "Invite, list, drain and revoke worker agents."),
    "refresh": ("control", "Poll the tracker now."),
    "restart": ("control", "Replace the daemon with the installed code. Runs go on."),
    "stop": ("control", "Stop the daemon."),
    "completion": ("completion", "Print a shell's completion script."),
}
HELP_OPTIONS = ["-h", "--help"]
COMPLETION_VARIABLE = "_LORENZ_COMPLETE"


def load_command(name: str) -> click.Command:
    with importing.without_collection():
        module = importlib.import_module(f"lorenz.cli.{COMMANDS[name][0]}")
    return next(each for each in vars(module).values() if isinstance(each, click.Command) and each.name == name)
