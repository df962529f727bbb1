"""Completion for bash, zsh and fish. The script calls `lorenz` back at each Tab."""

import os

import click
from click.shell_completion import CompletionItem, get_completion_class, shell_complete

from lorenz.cli.commands import COMMANDS, COMPLETION_VARIABLE, HELP_OPTIONS, load_command


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print SHELL's completion script, which knows commands, options and issue names.

    \b
    bash, in ~/.bashrc:  eval "$(lorenz completion bash)"
    zsh, in ~/.zshrc:    eval "$(lorenz completion zsh)"
    fish, once:          lorenz completion fish > ~/.config/fish/completions/lorenz.fish
    """
    script = get_completion_class(shell)
    assert script
    click.echo(script(completion, {}, "lorenz", COMPLETION_VARIABLE).source())


class Commands(click.Group):
    """The table of commands, as the group that click's completion needs."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _with_files(load_command(cmd_name)) if cmd_name in COMMANDS else None

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        """From the table, so that no command is imported."""
        names = [CompletionItem(name, help=line) for name, (_, line) in COMMANDS.items() if name.startswith(incomplete)]
        return names or [CompletionItem(incomplete, "file")]


def complete(daemon: click.Command, instruction: str) -> int:
    first = os.environ.get("COMP_WORDS", "").split()[1:2]
    root = _with_files(daemon) if first and first[0].startswith("-") else Commands()
    return shell_complete(root, {"help_option_names": HELP_OPTIONS}, "lorenz", COMPLETION_VARIABLE, instruction)


def _with_files(command: click.Command) -> click.Command:
    for parameter in command.params:
        if parameter.name in ("workflow", "workflow_path"):
            parameter.type, parameter.callback = click.Path(), None
    return command
