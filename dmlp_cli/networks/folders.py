"""The encoder/ folder, and what the model/ folder shares with it."""

from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from dmlp_cli.data.stored import formats
from dmlp_cli.data.stored.writing import Writer, write_json
from dmlp_cli.errors import DmlpError
from dmlp_cli.specs import EncoderRequest

CONFIG, WEIGHTS = "config.json", "model.safetensors"
LOCAL_DIR = "local-dir:"


def encoder_writers(module: nn.Module, architecture: EncoderRequest, training: dict[str, Any]) -> dict[str, Writer]:
    """The files of a folder that `load_encoder` takes."""
    header = formats.stamp("encoder") | {"architecture": asdict(architecture), "training": training}
    return {
        WEIGHTS: lambda path: formats.save_tensors(path, module.state_dict(), formats.stamp("encoder")),
        CONFIG: lambda path: write_json(path, local_description(architecture) | {"dmlp": header}),
    }


def read_config(folder: Path, kind: str) -> dict[str, Any]:
    """The config.json of a model or an encoder folder. dmlp's own header is under `dmlp`."""
    config = formats.read_json(folder / CONFIG)
    formats.check_stamp(config.get("dmlp") if isinstance(config, dict) else None, kind, folder / CONFIG)
    return dict(config)


def local_description(architecture: EncoderRequest) -> dict[str, Any]:
    """How a `local-dir:` encoder's config describes its network. A folder that keeps a copy outlives that one."""
    if architecture.name.startswith(LOCAL_DIR):
        with suppress(DmlpError):  # a folder lost during training must not cost the trained weights
            config = formats.read_json(Path(architecture.name.removeprefix(LOCAL_DIR)) / CONFIG)
            if "pretrained_cfg" in config:
                return {key: config[key] for key in ("architecture", "model_args", "pretrained_cfg") if key in config}
    return {}


def stored_architecture(folder: Path, config: dict[str, Any]) -> EncoderRequest:
    """A request that rebuilds a folder's network: from its own config, if that describes one to timm."""
    request = EncoderRequest(**config["dmlp"]["architecture"])
    return replace(request, name=f"{LOCAL_DIR}{folder}") if "architecture" in config else request


def load_weights(module: nn.Module, weights: dict[str, Tensor], source: Path) -> None:
    try:
        module.load_state_dict(weights)
    except RuntimeError as error:
        detail = str(error).splitlines()[-1].strip()[:200]
        raise DmlpError(f"The weights in {source} do not fit the network at this image size: {detail}") from error
