"""Typed settings that the command line turns into flags. Importing this does not import torch."""

from dataclasses import dataclass, fields
from typing import Any, Literal

from dmlp_cli.errors import DmlpError
from dmlp_cli.specs import option

DEFAULT_ENCODER = "vit_small_patch14_dinov2.lvd142m"
DEFAULT_METHOD = "refine"
DEFAULT_PRETRAIN_ENCODER = "resnet18"
ENCODING_HELP = "The encoding of tables that are not UTF-8 or UTF-16, such as cp1252."


def check_range(
    settings: Any, *names: str, above: float | None = None, low: float | None = None, high: float | None = None
) -> None:
    """Refuse fields of an options dataclass that are out of range. Fields set to None pass."""
    for name in names:
        value = getattr(settings, name)
        if value is None:
            continue
        for bound, words, holds in (
            (above, "above", above is None or value > above),
            (low, "at least", low is None or value >= low),
            (high, "at most", high is None or value <= high),
        ):
            if not holds:
                raise DmlpError(f"--{name.replace('_', '-')} must be {words} {bound:g}, not {value}.")


def build_options(options: type, values: dict[str, Any], owner: str) -> Any:
    known = [field.name for field in fields(options)]
    if unknown := [name for name in values if name not in known]:
        raise DmlpError(f"{owner} has no option {unknown[0]!r}. Its options are: {', '.join(known) or 'none'}.")
    return options(**values)


@dataclass(frozen=True)
class TableOptions:
    id_column: str | None = option(None, "The column of ids, if its header is not a usual one.")
    label_column: str | None = option(
        None, "The column of labels, if unusual. For nested folders, folder_1 or folder_2."
    )
    encoding: str | None = option(None, ENCODING_HELP)


@dataclass(frozen=True)
class PaperSettings:
    epochs: int = option(100, "Passes over the rows.")
    ipc_batch: int = option(7000, "Rows in each ridge regression.")
    ipc_rate: float = option(0.01, "Adam's learning rate for the labels (eta_I).")
    alpha: float = option(1.0, "The scale of the labels inside IPC's softmax.")
    ridge: float = option(1.0, "The ridge penalty (lambda).")
    eac_batch: int = option(500, "Rows in each step of the linear classifier.")
    eac_rate: float = option(0.005, "Adam's learning rate for the linear classifier.")
    period: int = option(20, "Epochs between substitutions (T).")
    substitution_rate: float = option(1.0, "The share of each label that a substitution replaces (eta_E).")
    entropy: float = option(0.5, "The weight of the entropy terms in both losses.")

    def __post_init__(self) -> None:
        check_range(self, "epochs", "ipc_batch", "eac_batch", "period", "alpha", "ridge", above=0)
        check_range(self, "ipc_rate", "eac_rate", "entropy", low=0)
        check_range(self, "substitution_rate", low=0, high=1)


@dataclass(frozen=True)
class Optimisation:
    """None stands for a default that suits the network and the data."""

    epochs: int | None = option(None, "Passes over the images. The default suits their number and the encoder.")
    batch_size: int | None = option(None, "Images in each step, over all processes.")
    optimizer: Literal["adamw", "sgd"] = option("adamw", "SGD has momentum 0.9.")
    learning_rate: float | None = option(None, "The peak rate. The default suits the encoder and the optimizer.")
    weight_decay: float | None = option(None, "The default is 0.05 for AdamW and 0.0005 for SGD.")
    schedule: Literal["cosine", "step"] = option("cosine", "Warm up and decay, or divide the rate by 10 halfway.")
    tune: Literal["top", "all"] | None = option(
        None, "What learns. On a CPU, train's default is the top of the features' encoder."
    )

    def __post_init__(self) -> None:
        check_range(self, "epochs", "weight_decay", low=0)
        check_range(self, "batch_size", low=2)
        check_range(self, "learning_rate", above=0)
