"""Turn an `--encoder` value into a network, and run one over images."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from dmlp_cli import registry
from dmlp_cli.data import stored
from dmlp_cli.data.loading import as_unit_floats, decode_batches
from dmlp_cli.data.writing import Writer, write_json
from dmlp_cli.errors import DmlpError
from dmlp_cli.hardware import fast_dtype, keep_freed_memory, mixed_precision
from dmlp_cli.specs import Encoder, EncoderRecord, EncoderRequest, Preprocessing

LARGEST_IMAGE_SIZE = 2048
CONFIG, WEIGHTS = "config.json", "model.safetensors"
LOCAL_DIR = "local-dir:"
# Enough pixels in a batch to fill a GPU, or few enough to stay near a CPU's cache.
BATCH_PIXELS = {"cpu": 16 * 112**2, "cuda": 128 * 224**2}
LARGEST_BATCH = {"cpu": 64, "cuda": 512}


class _FullPrecisionConv(nn.Conv2d):
    """For the first layer. bfloat16 would round the pixels themselves, which is half of its whole error."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input.float())


class Network(nn.Module):
    """Takes (images, 3, size, size) from 0 to 1. Normalises, encodes, and applies `head`."""

    mean: Tensor
    std: Tensor

    def __init__(self, encoder: Encoder, head: nn.Module | None = None) -> None:
        super().__init__()
        self.backbone, self.head = encoder.module, nn.Identity() if head is None else head
        self.register_buffer("mean", torch.tensor(encoder.preprocessing.mean).view(1, -1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(encoder.preprocessing.std).view(1, -1, 1, 1), persistent=False)

    def embed(self, images: Tensor) -> Tensor:
        features: Tensor = self.backbone(
            ((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
        )
        return features

    def forward(self, images: Tensor) -> Tensor:
        with mixed_precision(images.device):
            output: Tensor = self.head(self.embed(images))
        return output.float()

    def on(self, device: torch.device) -> "Network":
        keep_freed_memory()
        return self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]

    def frozen_on(self, device: torch.device) -> "Network":
        """For inference only: the weights that every batch would cast to bfloat16 are cast once."""
        for module in self.on(device).modules():
            if type(module) is nn.Conv2d and module.in_channels == 3:
                module.__class__ = _FullPrecisionConv
            elif type(module) in (nn.Linear, nn.Conv2d):
                module.to(fast_dtype(device))
        return self.eval()


def load_encoder(request: EncoderRequest) -> tuple[Encoder, EncoderRequest]:
    """The encoder, and a request that rebuilds its architecture. The name may be a `pretrain` folder."""
    if request.image_size is not None and not 1 <= request.image_size <= LARGEST_IMAGE_SIZE:
        raise DmlpError(f"--image-size must be from 1 to {LARGEST_IMAGE_SIZE}, not {request.image_size}.")
    folder = Path(request.name)
    if (folder / CONFIG).is_file():
        return _load_folder(folder, request.image_size)
    if folder.is_absolute() or request.name.startswith(".") or request.name.endswith("/"):
        raise DmlpError(f"{folder} is not a folder that dmlp pretrain wrote: it has no {CONFIG}. Check --encoder.")
    encoder = registry.find("encoder", request.name).load()(request)
    return encoder, replace(request, image_size=encoder.preprocessing.size, pretrained=False)


def rebuild_encoder(request: EncoderRequest, source: object) -> tuple[Encoder, EncoderRequest]:
    """As `load_encoder`, for one that a stored file names. The user chose no flag, so none is suggested."""
    try:
        return load_encoder(request)
    except DmlpError as error:
        cause = " ".join(part for part in re.split(r"(?<=\.) ", str(error)) if " --" not in part)
        raise DmlpError(f"{source} needs the encoder {request.name}, which cannot be loaded. {cause}") from error


def record_of(encoder: Encoder, name: str) -> EncoderRecord:
    weights = encoder.module.state_dict().values()
    preprocessing = {key: value for key, value in asdict(encoder.preprocessing).items() if key != "value_range"}
    fingerprint = stored.fingerprint(type(encoder.module).__name__, preprocessing, *weights)
    return EncoderRecord(
        str(Path(name).resolve()) if (Path(name) / CONFIG).is_file() else name, encoder.preprocessing, fingerprint
    )


def encoder_writers(module: nn.Module, architecture: EncoderRequest, training: dict[str, Any]) -> dict[str, Writer]:
    """The files of a folder that `load_encoder` takes."""
    header = stored.stamp("encoder") | {"architecture": asdict(architecture), "training": training}
    return {
        WEIGHTS: lambda path: stored.save_tensors(path, module.state_dict(), stored.stamp("encoder")),
        CONFIG: lambda path: write_json(path, local_description(architecture) | {"dmlp": header}),
    }


def read_config(folder: Path, kind: str) -> dict[str, Any]:
    """The config.json of a model or an encoder folder. dmlp's own header is under `dmlp`."""
    config = stored.read_json(folder / CONFIG)
    stored.check_stamp(config.get("dmlp") if isinstance(config, dict) else None, kind, folder / CONFIG)
    return dict(config)


def local_description(architecture: EncoderRequest) -> dict[str, Any]:
    """How a `local-dir:` encoder's config describes its network. A folder that keeps a copy outlives that one."""
    if architecture.name.startswith(LOCAL_DIR):
        with suppress(DmlpError):  # a folder lost during training must not cost the trained weights
            config = stored.read_json(Path(architecture.name.removeprefix(LOCAL_DIR)) / CONFIG)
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


def batch_size_for(size: int, device: torch.device) -> int:
    # float32 products need more rows to reach their full rate.
    pixels = BATCH_PIXELS[device.type] * (3 if device.type == "cpu" and fast_dtype(device) == torch.float32 else 1)
    return min(LARGEST_BATCH[device.type], max(4, pixels // size**2))


def batches_of(files: Sequence[str], size: int, device: torch.device) -> list[Sequence[str]]:
    count = batch_size_for(size, device)
    return [files[start : start + count] for start in range(0, len(files), count)]


def decoded_images(
    folder: Path, batches: Sequence[Sequence[str]], preprocessing: Preprocessing, device: torch.device
) -> Iterator[tuple[Tensor, dict[int, str]]]:
    """Each batch as a network takes it, with the reasons for its unreadable images."""
    for pixels, problems in decode_batches(folder, batches, preprocessing, device):
        yield as_unit_floats(pixels, device), problems


def _load_folder(folder: Path, image_size: int | None) -> tuple[Encoder, EncoderRequest]:
    config = read_config(folder, "encoder")
    request = stored_architecture(folder, config)
    request = replace(request, image_size=image_size or request.image_size)
    encoder = registry.find("encoder", request.name).load()(request)
    load_weights(encoder.module, stored.read_tensors(folder / WEIGHTS), folder)
    return encoder, request
