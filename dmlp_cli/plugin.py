"""All that a plugin author imports. Importing it does not import torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import pluggy

from dmlp_cli.errors import DmlpError, did_you_mean
from dmlp_cli.settings import check_range
from dmlp_cli.specs import (
    API_VERSION,
    Encoder,
    EncoderRequest,
    EncoderSpec,
    ExporterSpec,
    MethodSpec,
    Preprocessing,
    ReaderSpec,
    Shard,
    Shortcuts,
    option,
)

if TYPE_CHECKING:
    from dmlp_cli.data.exporting import ExportRow, ExportTask
    from dmlp_cli.networks.frozen import frozen_linear
    from dmlp_cli.tensors import linear_layer, rank_within_class
    from dmlp_cli.training.augmentation import Augmentation, mix_up
    from dmlp_cli.training.learner import Follower, Learner
    from dmlp_cli.training.run import Method, Run
    from dmlp_cli.training.supervision import FeatureTask, Supervision

hookimpl = pluggy.HookimplMarker("dmlp")
_HOMES = (
    "data.exporting",
    "tensors",
    "networks.frozen",
    "training.supervision",
    "training.augmentation",
    "training.run",
)

__all__ = [
    "API_VERSION", "Augmentation", "DmlpError", "Encoder", "EncoderRequest", "EncoderSpec", "ExportRow", "ExportTask",
    "ExporterSpec", "FeatureTask", "Follower", "Learner", "Method", "MethodSpec", "Preprocessing", "ReaderSpec", "Run",
    "Shard", "Shortcuts", "Supervision", "check_range", "did_you_mean", "frozen_linear", "hookimpl", "linear_layer",
    "mix_up", "option", "rank_within_class",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    """The names that need torch are imported on first use."""
    if name in __all__:
        for module in _HOMES:
            if found := getattr(import_module(f"dmlp_cli.{module}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
