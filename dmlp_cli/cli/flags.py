"""Flags that several commands share, and flags made from the fields of a dataclass."""

import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_type_hints

from rich.markup import escape
from typer import Option
from typer.core import TyperCommand

from dmlp_cli.errors import DmlpError

Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="The same seed gives the same result on one machine.")]
Device = Annotated[str | None, Option(help="cpu, cuda, cuda:N or mps. The default is CUDA, if it is present.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace outputs that were edited or made otherwise.")]
MovedImages = Annotated[Path | None, Option(help="Where the images are now, if they have moved.")]
ImageSize = Annotated[int | None, Option(help="Pixels a side. The default suits the images and the encoder.")]
Features = Annotated[Path, Option(help="From dmlp features, or embeddings as .safetensors, .npy or .parquet.")]
GivenLabels = Annotated[
    Path | None, Option(help="The given labels. Embeddings from other tools follow its rows in order.")
]
PurifiedFolder = Annotated[Path, Option(help="The folder that dmlp purify wrote.")]
NewClasses = Annotated[
    list[str] | None, Option("--new-class", help="Confirm that a new or doubted label is a class. Repeatable.")
]
PATH_FLAGS = ("--features", "--labels", "--votes", "--val-features", "--images", "--purified", "--model", "--monitor")
PANELS = {"tables": "Tables", "paper": "With --preset paper", "optimisation": "Optimisation"}


class Command(TyperCommand):
    def parse_args(self, context: Any, args: list[str]) -> list[str]:
        """An input that is given twice would otherwise be dropped without a word."""
        given = [arg.partition("=")[0] for arg in args]
        single = (each.opts[0] for each in self.params if not each.multiple and each.opts[0] in PATH_FLAGS)
        if twice := next((flag for flag in single if given.count(flag) > 1), None):
            raise DmlpError(
                f"{twice} is given twice, and dmlp {self.name} takes one. To join data sets, put them in one "
                "folder or table and run dmlp features, which encodes only what is new."
            )
        return super().parse_args(context, args)


def parameters_of(options: type, panel: str) -> list[inspect.Parameter]:
    """One keyword parameter, annotated for typer, for each field of a dataclass."""
    types = get_type_hints(options)
    return [
        inspect.Parameter(
            field.name,
            inspect.Parameter.KEYWORD_ONLY,
            default=field.default,
            annotation=Annotated[
                types[field.name], Option(help=escape(field.metadata.get("help", "")), rich_help_panel=panel)
            ],
        )
        for field in fields(options)
    ]


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show each dataclass parameter of a command as a group of flags."""
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {each.name: each.annotation for each in parameters if is_dataclass(each.annotation)}

    @wraps(command)
    def regrouped(**values: Any) -> None:
        built = {
            name: group(**{field.name: values.pop(field.name) for field in fields(group)})
            for name, group in groups.items()
        }
        command(**values, **built)

    flat = [each for each in parameters if each.name not in groups]
    flat += [each for name, group in groups.items() for each in parameters_of(group, PANELS[name])]
    return with_parameters(regrouped, flat)


def with_parameters(function: Callable[..., None], parameters: list[inspect.Parameter]) -> Callable[..., None]:
    function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    function.__annotations__ = {each.name: each.annotation for each in parameters}
    return function
