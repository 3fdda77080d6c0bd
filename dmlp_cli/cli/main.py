"""The `dmlp` program: its commands, and how failures reach the user."""

import gc
import io
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from dmlp_cli.cli import label_commands, model_commands, plugin_commands
from dmlp_cli.cli.flags import Command, with_option_groups
from dmlp_cli.cli.plugin_flags import command_class
from dmlp_cli.cli.process import leaving_quickly, tune_process
from dmlp_cli.cli.terminal import say
from dmlp_cli.errors import DmlpError

# The kind of plugin that a command runs, and the flag that chooses it.
PLUGGED = {"train": ("method", "method"), "pretrain": ("pretrainer", "method"), "export": ("exporter", "format")}
SIZE_FLAGS = {"features": "--image-size"} | dict.fromkeys(("train", "pretrain"), "--batch-size or --image-size")

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    model_commands.pretrain,
    label_commands.features,
    label_commands.select,
    label_commands.purify,
    label_commands.review,
    model_commands.train,
    model_commands.evaluate,
    model_commands.predict,
    label_commands.export,
    plugin_commands.plugins,
    label_commands.demo,
):
    plugged = PLUGGED.get(command.__name__)
    app.command(cls=command_class(*plugged) if plugged else Command)(with_option_groups(command))


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"dmlp {version('dmlp-cli')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Repair wrong labels in an image data set, and train a classifier on the result."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may lack the letters of a class's name
        sys.stdout.reconfigure(errors="backslashreplace")
    with leaving_quickly():
        run()


def run() -> None:
    tune_process()
    try:
        app(prog_name="dmlp")
    except Exception as error:
        if (message := explain(error, sys.argv[1] if len(sys.argv) > 1 else "")) is None:
            raise
        say(f"Error: {message}", "red", stderr=True)
        sys.exit(1)
    finally:
        gc.freeze()


def explain(error: Exception, command: str) -> str | None:
    """A message for a failure that the user can act on. None for a bug, whose traceback should show."""
    if isinstance(error, DmlpError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}. Check the path and its permissions."
    smaller = f", or lower {SIZE_FLAGS[command]}" if command in SIZE_FLAGS else ""
    if type(error).__name__ == "OutOfMemoryError" or "CUDA error: out of memory" in str(error):
        return f"The GPU ran out of memory. Finished work is kept. Free some, or use --device cpu{smaller}."
    if isinstance(error, MemoryError) or "can't allocate memory" in str(error):
        return f"This machine ran out of memory. Finished work is kept. Free some{smaller}."
    return None
