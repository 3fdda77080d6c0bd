"""The model/ folder: a classifier in timm's layout."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from dmlp_cli.audit.outliers import Typicality
from dmlp_cli.data.stored import formats
from dmlp_cli.data.stored.writing import Writer, write_json
from dmlp_cli.errors import DmlpError
from dmlp_cli.networks.encoders import rebuild_encoder
from dmlp_cli.networks.folders import CONFIG, WEIGHTS, load_weights, local_description, read_config, stored_architecture
from dmlp_cli.networks.network import Network
from dmlp_cli.networks.trained_on import TRAINED_ON
from dmlp_cli.specs import Encoder, EncoderRecord, EncoderRequest, stored_range
from dmlp_cli.tensors import linear_layer

OWN_HEAD, TYPICALITY = "dmlp_head", "typicality.safetensors"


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
    typicality: Typicality | None = None
    """Of the head's inputs. None for a model of version 0.1.0."""

    @property
    def network(self) -> Network:
        """Takes (images, 3, size, size) from 0 to 1, and gives logits."""
        if self.encoder is None:
            raise DmlpError(
                "This model is a head over embeddings made by another tool. Pass those with --features, not images."
            )
        return Network(self.encoder, self.head).eval()


def model_header(model: Model) -> formats.Header:
    return formats.stamp("model") | {
        "architecture": model.architecture and asdict(model.architecture),
        "frozen_on": model.frozen_on and asdict(model.frozen_on),
        "head": _timm_head_name(model) or OWN_HEAD,
        "training": model.training,
        "value_range": model.encoder.preprocessing.value_range if model.encoder else "own",
    }


def model_writers(model: Model, header: formats.Header, trained_on: Tensor) -> dict[str, Writer]:
    encoder, head_name = model.encoder, header["head"]
    config: dict[str, Any] = {"num_classes": len(model.classes), "label_names": model.classes}
    if head_name != OWN_HEAD:
        config |= _timm_config(model)
    elif model.architecture:
        config |= local_description(model.architecture)
    weights = dict(encoder.module.state_dict()) if encoder else {}
    weights |= {f"{head_name}.{name}": tensor for name, tensor in model.head.state_dict().items()}
    return {
        WEIGHTS: lambda path: formats.save_tensors(path, weights, formats.stamp("model")),
        TRAINED_ON: lambda path: formats.save_tensors(path, {"hashes": trained_on.unique()}, formats.stamp("model")),
        TYPICALITY: lambda path: formats.save_tensors(
            path, vars(model.typicality) if model.typicality else {}, formats.stamp("model")
        ),
        CONFIG: lambda path: write_json(path, config | {"dmlp": header}),
    }


def load_model(folder: str | os.PathLike[str] = "model", *, backbone: bool = True) -> Model:
    """A trained model, on the CPU. Without `backbone`, only its head is loaded."""
    folder = Path(folder)
    if not (folder / CONFIG).is_file():
        raise DmlpError(f"{folder} holds no finished model. Run dmlp train first, or name its folder with --model.")
    config = read_config(folder, "model")
    header, weights = config["dmlp"], formats.read_tensors(folder / WEIGHTS)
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
    usual = formats.read_tensors(folder / TYPICALITY) if (folder / TYPICALITY).exists() else None
    return Model(
        config["label_names"],
        head,
        encoder,
        architecture,
        frozen_on,
        header["training"],
        Typicality(**usual) if usual else None,
    )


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
            "crop_mode": preprocessing.crop_mode,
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
