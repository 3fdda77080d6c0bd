"""Any timm backbone as an encoder."""

import inspect
import json
from pathlib import Path
from typing import Any

import timm
import torch
from timm.models import ConvNeXt, EfficientNet, ResNet, VisionTransformer, load_model_config_from_hf, parse_model_name
from torch import nn

from dmlp_cli.plugin import DmlpError, Encoder, EncoderRequest, Preprocessing, did_you_mean
from dmlp_plugins.timm_encoders.vit import shortcuts_for

PHOTO_SIZE = 224
# Transformers such as DINOv2 were trained at many sizes, and lose little at a small one.
FLEXIBLE_ABOVE, PATCHES_A_SIDE = 448, 13
# Pretrained networks need small images enlarged, but gain little from more than this.
ENLARGEMENT, SMALLEST_ENLARGED = 3.5, 112
SMALLEST_FROM_SCRATCH = 16
GRAPH_SAFE = (ConvNeXt, EfficientNet, ResNet, VisionTransformer)
LOCAL = "local-dir:"


def build(request: EncoderRequest) -> Encoder:
    name = request.name
    _check_name(name, request.pretrained)
    with torch.device("meta"):
        outline = _create(name, pretrained=False)
    config, size = outline.pretrained_cfg, request.image_size or _default_size(request, outline)
    arguments = {"img_size": size} if _takes_size(outline) else {}
    small_stem = request.small_stem and isinstance(outline, ResNet | VisionTransformer)
    if small_stem and isinstance(outline, VisionTransformer):
        arguments["patch_size"] = max(1, size // 8)
    model = _create(name, request.pretrained, **arguments)
    changed = small_stem and isinstance(model, ResNet)
    if changed:
        model.conv1, model.maxpool = nn.Conv2d(3, model.bn1.num_features, 3, padding=1, bias=False), nn.Identity()

    crop_share = 1.0 if request.small_stem or request.whole_picture else config["crop_pct"]
    preprocessing = Preprocessing(
        size,
        tuple(config["mean"]),
        tuple(config["std"]),
        crop_share,
        config["interpolation"],
        crop_mode="squash" if request.whole_picture else "center",
    )
    stored = _stored_arguments(name)
    timm_config = {
        "architecture": config["architecture"],
        "model_args": stored | arguments,
        "classifier": config.get("classifier"),
    }
    width = _measure_width(model, name, size)
    shortcuts = shortcuts_for(model, request.whole_picture)
    return Encoder(model, width, preprocessing, None if changed else timm_config, type(model) in GRAPH_SAFE, shortcuts)


def _check_name(name: str, pretrained: bool) -> None:
    if name.startswith(LOCAL) and not (Path(name.removeprefix(LOCAL)) / "model.safetensors").is_file():
        raise DmlpError(f"{name.removeprefix(LOCAL)} has no model.safetensors. dmlp loads no pickled weights.")
    if ":" in name:
        return
    known = timm.list_pretrained()
    if not timm.is_model(name) or ("." in name and name not in known):
        hint = did_you_mean(name, [*known, *timm.list_models()])
        raise DmlpError(
            f"Unknown encoder {name!r}.{hint} It takes a timm name, a pretrain folder or one from dmlp plugins."
        )
    if pretrained and not timm.is_model_pretrained(name) and name not in known:
        raise DmlpError(f"timm has no pretrained weights for {name}. Choose another encoder, or run dmlp pretrain.")


def _create(name: str, pretrained: bool, **arguments: Any) -> Any:
    try:
        return timm.create_model(name, pretrained=pretrained, num_classes=0, **arguments)
    except Exception as error:  # the hub client raises its own, its HTTP library's and the system's errors
        cause = f"{type(error).__name__}: {next(iter(str(error).splitlines()), '')}"
        if isinstance(error, AssertionError | TypeError) or not (pretrained or ":" in name):
            raise DmlpError(
                f"timm cannot build {name} with {arguments or 'its defaults'} ({cause}). Try another --image-size."
            ) from error
        raise DmlpError(
            f"Cannot get the weights of {name} ({cause}). They download once from huggingface.co, so check the "
            "network, or copy the model's folder here and pass --encoder local-dir:FOLDER."
        ) from error


def _stored_arguments(name: str) -> dict[str, Any]:
    """What a model's own config changes in its architecture. Its head is replaced, so that does not count."""
    source, place = parse_model_name(name)
    stored = {}
    if source == "local-dir":
        stored = json.loads((Path(place) / "config.json").read_bytes()).get("model_args", {})
    elif source == "hf-hub":
        stored = load_model_config_from_hf(place)[2]
    return {key: value for key, value in stored.items() if key != "num_classes"}


def _takes_size(model: Any) -> bool:
    """A subclass, such as distilled DeiT, may pass its arguments on to a parent that takes the size."""
    takers = (kind for kind in type(model).__mro__[:-1] if "img_size" in inspect.signature(kind).parameters)
    return bool(model.pretrained_cfg.get("fixed_input_size")) and any(takers)


def _default_size(request: EncoderRequest, model: Any) -> int:
    native = model.pretrained_cfg["input_size"][-1]
    if model.pretrained_cfg.get("fixed_input_size") and not isinstance(model, VisionTransformer):
        return int(native)
    if request.pretrained:
        wanted = max(SMALLEST_ENLARGED, ENLARGEMENT * request.typical_side)
    else:
        wanted = max(SMALLEST_FROM_SCRATCH, request.typical_side)
    patch = getattr(getattr(model, "patch_embed", None), "patch_size", (16,))[0]
    step = 8 if request.small_stem else patch
    is_flexible = (
        request.whole_picture and isinstance(model, VisionTransformer) and native > FLEXIBLE_ABOVE and patch < 16
    )
    return int(max(1, round(min(PATCHES_A_SIDE * patch if is_flexible else PHOTO_SIZE, native, wanted) / step)) * step)


def _measure_width(model: nn.Module, name: str, size: int) -> int:
    """Running the network is the one way that holds for every family, and it tests the image size too."""
    try:
        with torch.no_grad():
            return int(model.eval()(torch.zeros(1, 3, size, size)).shape[1])
    except (RuntimeError, AssertionError) as error:
        raise DmlpError(f"{name} cannot take images of {size} px ({error}). Choose another --image-size.") from error
