"""All that a plugin author imports. Importing it does not import torch."""

import pluggy

from dmlp_cli.errors import DmlpError, did_you_mean
from dmlp_cli.settings import check_range
from dmlp_cli.specs import API_VERSION, Encoder, EncoderRequest, EncoderSpec, MethodSpec, Preprocessing, option

hookimpl = pluggy.HookimplMarker("dmlp")

__all__ = [
    "API_VERSION",
    "DmlpError",
    "Encoder",
    "EncoderRequest",
    "EncoderSpec",
    "MethodSpec",
    "Preprocessing",
    "check_range",
    "did_you_mean",
    "hookimpl",
    "option",
]
