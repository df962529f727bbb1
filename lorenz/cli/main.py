"""The `lorenz` program: picks the command, and turns its errors into messages."""

import os
import sys
from typing import NoReturn

import click

from lorenz.cli.commands import COMMANDS, COMPLETION_VARIABLE, HELP_OPTIONS, load_command


def main() -> NoReturn:
    try:
        status = _run(sys.argv[1:])
    except click.NoSuchOption as error:
        near = f". Did you mean {' or '.join(error.possibilities)}?" if error.possibilities else ""
        sys.exit(f"Unknown option: {error.option_name}{near}")
    except click.UsageError as error:
        hint = f"\nSee `{error.ctx.command_path} --help`." if error.ctx else ""
        sys.exit(error.format_message() + hint)
    except click.ClickException as error:
        sys.exit(error.format_message())
    except click.Abort:  # click's name for Ctrl-C.
        sys.exit(130)
    except OSError as error:
        sys.exit(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    sys.exit(status)


def _run(arguments: list[str]) -> int:
    if instruction := os.environ.get(COMPLETION_VARIABLE):
        from lorenz.cli.completion import complete

        return complete(_daemon_command(), instruction)
    if arguments[:1] == ["help"] and not os.path.isfile("help"):
        arguments = [*arguments[1:2], "--help"]
    if arguments and arguments[0] in COMMANDS:
        name, *arguments = arguments
        command, program = load_command(name), f"lorenz {name}"
    else:
        command, program = _daemon_command(), "lorenz"
    return command.main(arguments, program, standalone_mode=False, help_option_names=HELP_OPTIONS) or 0


def _daemon_command() -> click.Command:
    from lorenz.cli.daemon import daemon

    rows = "\n".join(f"  {name:<12}{summary}" for name, (_, summary) in COMMANDS.items())
    daemon.epilog = f"\b\nCommands (`lorenz COMMAND --help` says more):\n{rows}"
    daemon.params[0].callback = _refuse_mistyped_command
    return daemon


def _refuse_mistyped_command(_context: click.Context, _parameter: click.Parameter, word: str | None) -> str | None:
    """A word that is no command is a workflow path, unless there is no such file and it looks like a command."""
    if word and not os.path.isfile(word):
        if word in COMMANDS:
            raise click.ClickException(f"The command comes before its options: lorenz {word} [OPTIONS]")
        import difflib  # `lorenz --help` does without.

        if near := difflib.get_close_matches(word.lower(), COMMANDS, n=1, cutoff=0.66):
            raise click.ClickException(
                f"missing_workflow_file: {word!r} is neither a command nor a file. Did you mean `lorenz {near[0]}`?"
            )
    return word
