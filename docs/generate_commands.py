"""Write commands.md from the command line's own help: python docs/generate_commands.py

It reads the declared flags, not typer's rendering of them, so the terminal and typer's version change nothing.
"""

from collections.abc import Iterable, Iterator
from inspect import Parameter, getdoc, signature
from pathlib import Path
from typing import Literal, get_args, get_origin

from typer import Context
from typer.models import ArgumentInfo

from dmlp_cli import registry
from dmlp_cli.cli.flags import parameters_of
from dmlp_cli.cli.main import PLUGGED, app

PAGE = Path(__file__).with_name("commands.md")
INTRODUCTION = """\
# Commands

<!-- Written by docs/generate_commands.py. Edit the help in the code, then run it. -->

`dmlp COMMAND --help` shows the same text, and `dmlp --version` the version. Results go to stdout, and progress and
warnings to stderr. A mistake in the input exits with status 1, and a malformed command line with 2.
"""


def render() -> str:
    commands = {command.callback.__name__: command.callback for command in app.registered_commands}
    parts = [INTRODUCTION, " · ".join(f"[{name}](#dmlp-{name})" for name in commands) + "\n"]
    for name, command in commands.items():
        parts += [f"## dmlp {name}\n", f"{getdoc(command)}\n", _table(signature(command).parameters.values())]
        parts += _plugins(*PLUGGED[name]) if name in PLUGGED else []
    return "\n".join(parts)


def _plugins(kind: str, flag: str) -> Iterator[str]:
    for offer in registry.offers(kind):
        if offer.spec.target.startswith("dmlp_plugins."):
            yield f"### --{flag} {offer.spec.name}\n\n{offer.spec.summary}\n"
            if parameters := parameters_of(offer.spec.options, ""):
                yield _table(parameters)


def _table(parameters: Iterable[Parameter]) -> str:
    rows = (_row(parameter) for parameter in parameters if parameter.annotation is not Context)
    return "| Flag | Default | Meaning |\n|---|---|---|\n" + "".join(rows)


def _row(parameter: Parameter) -> str:
    kind, declared = get_args(parameter.annotation)
    name, default = parameter.name.replace("_", "-"), parameter.default
    if isinstance(declared, ArgumentInfo):
        flags = [name.upper()]
    elif isinstance(declared.default, str):  # inside Annotated, typer keeps a flag's own spelling here
        flags = declared.default.split("/")
    else:
        flags = [f"--{name}", f"--no-{name}"] if bool in (kind, *get_args(kind)) else [f"--{name}"]
    if isinstance(declared.show_default, str):
        default = declared.show_default
    elif isinstance(default, bool):
        default = flags[not default] if len(flags) > 1 else None
    shown = "required" if default is Parameter.empty else "" if default is None else f"`{default}`"
    choices = f"One of {_as_code(get_args(kind))}. " if get_origin(kind) is Literal else ""
    return f"| {_as_code(flags)} | {shown} | {choices}{declared.help} |\n"


def _as_code(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
