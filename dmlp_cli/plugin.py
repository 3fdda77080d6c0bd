"""All that a plugin author imports. Importing it does not import torch."""

import pluggy

from dmlp_cli.errors import DmlpError, did_you_mean
from dmlp_cli.settings import check_range
from dmlp_cli.specs import (
    API_VERSION,
    BoxReaderSpec,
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
lazy from dmlp_cli.data.boxes.annotations import (
    Annotations,
    Box,
    BoxEdits,
    BoxRequest,
    name_of_class,
    number_of_class,
    split_in,
)
lazy from dmlp_cli.data.exporting import ExportRow, ExportTask
lazy from dmlp_cli.networks.frozen import frozen_linear
lazy from dmlp_cli.tensors import linear_layer, rank_within_class
lazy from dmlp_cli.training.augmentation import Augmentation, mix_up
lazy from dmlp_cli.training.learner import Follower, Learner
lazy from dmlp_cli.training.run import Method, Run
lazy from dmlp_cli.training.supervision import FeatureTask, Supervision

hookimpl = pluggy.HookimplMarker("dmlp")

__all__ = [
    "API_VERSION", "Annotations", "Augmentation", "Box", "BoxEdits", "BoxReaderSpec", "BoxRequest", "DmlpError",
    "Encoder", "EncoderRequest", "EncoderSpec", "ExportRow", "ExportTask", "ExporterSpec", "FeatureTask", "Follower",
    "Learner", "Method", "MethodSpec", "Preprocessing", "ReaderSpec", "Run", "Shard", "Shortcuts", "Supervision",
    "check_range", "did_you_mean", "frozen_linear", "hookimpl", "linear_layer", "mix_up", "name_of_class",
    "number_of_class", "option", "rank_within_class", "split_in",
]  # fmt: skip
