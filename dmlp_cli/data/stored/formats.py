"""What dmlp's stored files share: a format name and version, fingerprints, and JSON kept in tensors."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from dmlp_cli.errors import DmlpError

VERSIONS = {"features": 2, "purified": 3, "model": 2, "encoder": 2, "checkpoint": 2}
METADATA_KEY = "dmlp"
Header = dict[str, Any]


def stamp(kind: str) -> Header:
    return {"format": kind, "format_version": VERSIONS[kind]}


def check_stamp(header: Header | None, kind: str, path: Path) -> Header:
    if not isinstance(header, dict) or header.get("format") != kind:
        raise DmlpError(f"{path} is not a dmlp {kind} file. Check the path.")
    if header["format_version"] > VERSIONS[kind]:
        raise DmlpError(
            f"{path} has format version {header['format_version']}, and this dmlp reads up to "
            f"version {VERSIONS[kind]}. Upgrade dmlp to open it."
        )
    return header


def fingerprint(*parts: object) -> str:
    """A digest of tensors and JSON values."""
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, Tensor):
            values = part.detach().cpu().contiguous()
            # `view` needs a stride of 1, and a contiguous tensor of one element or none may have any.
            hashed.update(values.as_strided([values.numel()], [1]).view(torch.uint8).numpy().data)
        else:
            hashed.update(json.dumps(part, sort_keys=True).encode())
    return hashed.hexdigest()[:32]


@contextmanager
def explaining_damage(path: Path) -> Iterator[None]:
    if not path.is_file():
        raise DmlpError(f"There is no file {path}. Check the path.")
    try:
        yield
    except (SafetensorError, ValueError, EOFError) as error:
        raise DmlpError(
            f"{path} is truncated, damaged or of another format ({error}). Copy or make it again."
        ) from error


def read_json(path: Path) -> Any:
    with explaining_damage(path):
        return json.loads(path.read_bytes())


def save_tensors(path: Path, tensors: Mapping[str, Tensor], header: Header) -> None:
    # One metadata key: with several, the bytes differ from save to save.
    metadata = {METADATA_KEY: json.dumps(header, sort_keys=True)}
    save_file({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, path, metadata)


def read_header(path: Path) -> Header | None:
    """None for a safetensors file that dmlp did not write."""
    with explaining_damage(path), safe_open(path, "pt") as file:
        text = (file.metadata() or {}).get(METADATA_KEY)
        return json.loads(text) if text else None


def read_tensors(path: Path, *names: str) -> dict[str, Tensor]:
    """The named tensors, or all of them. They are not mapped, since Windows cannot replace a mapped file."""
    with explaining_damage(path), safe_open(path, "pt", backend="pread") as file:
        return {name: file.get_tensor(name) for name in names or file.keys()}


def pack(content: object) -> Tensor:
    """JSON as a tensor of bytes, since safetensors caps its metadata at 100 MB."""
    return torch.frombuffer(bytearray(json.dumps(content).encode()), dtype=torch.uint8)


def unpack(packed: Tensor) -> Any:
    return json.loads(packed.numpy().tobytes())


def as_json(content: object) -> Any:
    """What `content` becomes once stored and read back, so that the two compare equal."""
    return json.loads(json.dumps(content))
