"""A plugin's own options as flags, added once `--method` or `--format` is known."""

from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperCommand

from dmlp_cli import registry
from dmlp_cli.cli.flags import Command, parameters_of, with_parameters
from dmlp_cli.errors import DmlpError

OPTIONS = "dmlp.plugin_options"


def plugin_options(context: typer.Context) -> dict[str, Any]:
    return context.meta[OPTIONS]


def command_class(kind: str, chooser: str) -> type[TyperCommand]:
    """A command whose parameter `chooser` names a plugin of this kind."""

    class WithPluginFlags(Command):
        def parse_args(self, context: Any, args: list[str]) -> list[str]:
            default = next(parameter.default for parameter in self.params if parameter.name == chooser)
            offer = registry.find(kind, _value_of(f"--{chooser}", args) or str(default))
            added = _flags_of(offer, f"With --{chooser} {offer.spec.name}")
            taken = {
                name
                for parameter in self.params
                for name in (parameter.name, *parameter.opts, *parameter.secondary_opts)
            }
            for parameter in added:
                if (taken | {"help"}) & {parameter.name, *parameter.opts}:
                    raise DmlpError(
                        f"The {offer.plugin.owner} has an option {parameter.opts[0]}, which is already a flag of "
                        f"dmlp {self.name}. Its author must rename it."
                    )
            self.params = [*self.params, *added]
            rest = super().parse_args(context, args)
            context.meta[OPTIONS] = {parameter.name: context.params.pop(parameter.name) for parameter in added}
            return rest

    return WithPluginFlags


def _value_of(flag: str, args: list[str]) -> str | None:
    names = [after for before, after in zip(args, args[1:], strict=False) if before == flag]
    names += [arg.partition("=")[2] for arg in args if arg.startswith(f"{flag}=")]
    return names[-1] if names else None


def _flags_of(offer: registry.Offer, panel: str) -> list[Any]:
    def holder() -> None: ...

    app = typer.Typer(add_completion=False)
    register: Callable[[Any], Any] = app.command()
    try:
        register(with_parameters(holder, parameters_of(offer.spec.options, panel)))
        return list(typer.main.get_command(app).params)
    except (RuntimeError, NameError, AssertionError) as error:
        raise DmlpError(f"The options of the {offer.plugin.owner} cannot be flags: {error}") from error
