"""Turn an `--encoder` value into a network."""

import re
from dataclasses import asdict, replace
from pathlib import Path

from dmlp_cli import registry
from dmlp_cli.data.stored import formats
from dmlp_cli.errors import DmlpError
from dmlp_cli.networks.folders import CONFIG, WEIGHTS, load_weights, read_config, stored_architecture
from dmlp_cli.specs import Encoder, EncoderRecord, EncoderRequest

LARGEST_IMAGE_SIZE = 2048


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


def load_unchanged(record: EncoderRecord, user: str) -> tuple[Encoder, EncoderRequest]:
    """The encoder that made some features, as it was then."""
    is_whole = record.preprocessing.crop_mode == "squash"
    encoder, architecture = rebuild_encoder(
        EncoderRequest(record.name, record.preprocessing.size, whole_picture=is_whole), user
    )
    if record_of(encoder, record.name).fingerprint != record.fingerprint:
        raise DmlpError(
            f"The weights of {record.name} have changed since the features were made. Run dmlp features again."
        )
    return encoder.reading(record.preprocessing.value_range), architecture


def has_weights(encoder: Encoder) -> bool:
    return any(parameter.requires_grad for parameter in encoder.module.parameters())


def record_of(encoder: Encoder, name: str) -> EncoderRecord:
    weights = encoder.module.state_dict().values()
    # A central crop goes unsaid, as it did in version 1 of the formats.
    settings = asdict(encoder.preprocessing).items()
    preprocessing = {key: value for key, value in settings if key != "value_range" and value != "center"}
    fingerprint = formats.fingerprint(type(encoder.module).__name__, preprocessing, *weights)
    return EncoderRecord(
        str(Path(name).resolve()) if (Path(name) / CONFIG).is_file() else name,
        encoder.preprocessing,
        fingerprint,
        encoder.width,
        has_weights(encoder),
    )


def _load_folder(folder: Path, image_size: int | None) -> tuple[Encoder, EncoderRequest]:
    config = read_config(folder, "encoder")
    request = stored_architecture(folder, config)
    request = replace(request, image_size=image_size or request.image_size)
    encoder = registry.find("encoder", request.name).load()(request)
    load_weights(encoder.module, formats.read_tensors(folder / WEIGHTS), folder)
    return encoder, request
