"""The model/ folder: a classifier in timm's layout."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dmlp_cli.data import stored
from dmlp_cli.data.matrix import Matrix
from dmlp_cli.data.writing import Writer, write_json
from dmlp_cli.encoders import (
    CONFIG,
    WEIGHTS,
    Network,
    load_weights,
    local_description,
    read_config,
    rebuild_encoder,
    stored_architecture,
)
from dmlp_cli.errors import DmlpError
from dmlp_cli.purifier.problem import chunks
from dmlp_cli.specs import Encoder, EncoderRecord, EncoderRequest, stored_range
from dmlp_cli.training.feature_task import linear_layer

TRAINED_ON = "trained_on.safetensors"
OWN_HEAD = "dmlp_head"
BYTES_HASHED = 1 << 16


@dataclass(frozen=True)
class Model:
    classes: list[str]
    head: nn.Linear
    encoder: Encoder | None
    """None for a head over embeddings made by another tool."""
    architecture: EncoderRequest | None
    frozen_on: EncoderRecord | None
    """The encoder of the features that the head takes, if the backbone was not trained."""
    training: dict[str, Any]

    @property
    def network(self) -> Network:
        """Takes (images, 3, size, size) from 0 to 1, and gives logits."""
        if self.encoder is None:
            raise DmlpError(
                "This model is a head over embeddings made by another tool. Pass those with --features, not images."
            )
        return Network(self.encoder, self.head).eval()


def model_writers(model: Model, trained_on: Tensor) -> dict[str, Writer]:
    encoder, head_name = model.encoder, _timm_head_name(model)
    header = stored.stamp("model") | {
        "architecture": model.architecture and asdict(model.architecture),
        "frozen_on": model.frozen_on and asdict(model.frozen_on),
        "head": head_name or OWN_HEAD,
        "training": model.training,
        "value_range": encoder.preprocessing.value_range if encoder else "own",
    }
    config: dict[str, Any] = {"num_classes": len(model.classes), "label_names": model.classes}
    if head_name:
        config |= _timm_config(model)
    elif model.architecture:
        config |= local_description(model.architecture)
    weights = dict(encoder.module.state_dict()) if encoder else {}
    weights |= {f"{head_name or OWN_HEAD}.{name}": tensor for name, tensor in model.head.state_dict().items()}
    return {
        WEIGHTS: lambda path: stored.save_tensors(path, weights, stored.stamp("model")),
        TRAINED_ON: lambda path: stored.save_tensors(path, {"hashes": trained_on.unique()}, stored.stamp("model")),
        CONFIG: lambda path: write_json(path, config | {"dmlp": header}),
    }


def load_model(folder: str | os.PathLike[str] = "model", *, backbone: bool = True) -> Model:
    """A trained model, on the CPU. Without `backbone`, only its head is loaded."""
    folder = Path(folder)
    if not (folder / CONFIG).is_file():
        raise DmlpError(f"{folder} holds no finished model. Run dmlp train first, or name its folder with --model.")
    config = read_config(folder, "model")
    header, weights = config["dmlp"], stored.read_tensors(folder / WEIGHTS)
    names = [f"{header['head']}.{name}" for name in ("weight", "bias")]
    if not weights.keys() >= set(names):
        raise DmlpError(f"{folder / WEIGHTS} is not the model that {CONFIG} describes. Restore both from the same run.")
    head = linear_layer(*map(weights.pop, names))
    if len(config["label_names"]) != head.out_features:
        raise DmlpError(
            f"{folder / CONFIG} names {len(config['label_names'])} classes, and the weights have {head.out_features}. "
            "Restore its label_names."
        )
    architecture = EncoderRequest(**header["architecture"]) if header["architecture"] else None
    encoder = None
    if architecture and backbone:
        encoder = rebuild_encoder(stored_architecture(folder, config), folder)[0].reading(stored_range(header))
        load_weights(encoder.module, weights, folder)
    frozen_on = EncoderRecord.from_json(header["frozen_on"]) if header["frozen_on"] else None
    return Model(config["label_names"], head, encoder, architecture, frozen_on, header["training"])


def hash_images(folder: Path, files: Iterable[str]) -> Tensor:
    """A number for each file, by which a copy of it is known under any name. Unreadable files get 0."""

    def content(file: str) -> bytes:
        with suppress(OSError), open(os.path.join(folder, file), "rb", buffering=0) as image:
            return image.read(BYTES_HASHED) + str(os.fstat(image.fileno()).st_size).encode()
        return b""

    return _hashes(map(content, files))


def hash_rows(matrix: Matrix) -> Tensor:
    parts = chunks(matrix.shape[0], matrix.shape[1], torch.device("cpu"))
    return _hashes(row.tobytes() for part in parts for row in matrix[part].view(torch.uint8).numpy())


def count_trained_on(folder: Path, hashes: Tensor) -> int:
    if not (folder / TRAINED_ON).exists():  # people ship the model without it
        return 0
    return int((torch.isin(hashes, stored.read_tensors(folder / TRAINED_ON)["hashes"]) & (hashes != 0)).sum())


def _hashes(contents: Iterable[bytes]) -> Tensor:
    digests = b"".join(hashlib.sha256(content).digest()[:8] if content else bytes(8) for content in contents)
    return torch.from_numpy(np.frombuffer(digests, "<i8").copy())


def _timm_config(model: Model) -> dict[str, Any]:
    assert model.encoder and model.encoder.timm_config
    described, preprocessing = model.encoder.timm_config, model.encoder.preprocessing
    return {
        "architecture": described["architecture"],
        "model_args": described["model_args"],
        "pretrained_cfg": {
            "input_size": [3, preprocessing.size, preprocessing.size],
            "fixed_input_size": "img_size" in described["model_args"],
            "mean": preprocessing.mean,
            "std": preprocessing.std,
            "crop_pct": preprocessing.crop_share,
            "crop_mode": "center",
            "interpolation": preprocessing.interpolation,
            "num_classes": len(model.classes),
            "classifier": described["classifier"],
        },
    }


def _timm_head_name(model: Model) -> str | None:
    """Where timm's own classifier sits, if that is a plain linear layer over this backbone."""
    if not (model.encoder and model.encoder.timm_config):
        return None
    import timm

    described = model.encoder.timm_config
    with torch.device("meta"):
        stock = timm.create_model(described["architecture"], num_classes=len(model.classes), **described["model_args"])
    name = described["classifier"]
    ours = {key: value.shape for key, value in model.encoder.module.state_dict().items()}
    ours |= {f"{name}.{key}": value.shape for key, value in model.head.state_dict().items()}
    return name if ours == {key: value.shape for key, value in stock.state_dict().items()} else None
