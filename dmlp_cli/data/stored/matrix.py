"""Feature matrices on disk, read and written a few rows at a time."""

import json
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dmlp_cli.data.stored.formats import METADATA_KEY, explaining_damage, fingerprint
from dmlp_cli.data.stored.open_file import SAFETENSORS_DTYPES, NpyFile, SafetensorsFile
from dmlp_cli.errors import DmlpError, some_of

MOST_COLUMNS = 16_384
Array = np.ndarray[Any, Any]
Piece = tuple[str, Array, Array]
"""A matrix's name, row numbers, and those rows."""


@dataclass(frozen=True)
class Matrix:
    """Indexing gives a tensor of finite numbers, or an error that names the row."""

    name: str
    open: Callable[[], Array]
    """Mapping the open file afresh for each read keeps its pages out of this process's memory."""
    stored_shape: tuple[int, ...]
    is_bfloat16: bool = False
    kept: Tensor | None = None
    width: int | None = None
    """If set, only the first columns are read."""
    file: SafetensorsFile | None = None
    """If set, the file that it is in, for the header and the other tensors of the same version."""

    def __post_init__(self) -> None:
        if len(self.stored_shape) != 2 or 0 in self.stored_shape:
            raise DmlpError(
                f"{self.name} has shape {self.stored_shape}. Features need a row of numbers for each image."
            )
        if self.stored_shape[1] > MOST_COLUMNS:
            raise DmlpError(
                f"{self.name} has {self.stored_shape[1]:,} columns, and the limit is {MOST_COLUMNS:,}. "
                "Pool the features, or transpose them if each column is an image."
            )

    @classmethod
    def of_array(cls, array: Array | Tensor, name: str) -> Matrix:
        if isinstance(array, Tensor):
            is_bfloat16 = array.dtype == torch.bfloat16
            values = (array.view(torch.int16) if is_bfloat16 else array).numpy(force=True)
            return cls(name, lambda: values, values.shape, is_bfloat16)
        if array.dtype.kind not in "fiub":
            raise DmlpError(f"{name} holds values of type {array.dtype}. Features must be real numbers.")
        return cls(name, lambda: array, array.shape)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored_shape[0] if self.kept is None else len(self.kept), self.width or self.stored_shape[1]

    def leading(self, width: int | None) -> Matrix:
        return replace(self, width=width)

    def keeping(self, rows: Tensor) -> Matrix:
        return replace(self, kept=rows if self.kept is None else self.kept[rows])

    def sibling(self, name: str) -> Matrix | None:
        """The same rows of a further matrix in its file, if there is one."""
        return replace(_matrix_in(self.file, name), kept=self.kept) if self.file and name in self.file.entries else None

    def __getitem__(self, rows: slice | Tensor, /) -> Tensor:
        numbers = torch.arange(*rows.indices(self.shape[0])) if isinstance(rows, slice) else rows
        numbers = numbers if self.kept is None else self.kept[numbers]
        array = np.asarray(self.open())[numbers.numpy(), : self.width]
        # torch has neither long doubles nor another byte order.
        dtype = np.float64 if array.dtype.char == "g" else array.dtype.newbyteorder("=")
        values = torch.from_numpy(np.ascontiguousarray(array, dtype))
        values = values.view(torch.bfloat16) if self.is_bfloat16 else values
        values = values if values.is_floating_point() else values.float()
        if len(values) and not torch.stack(values.aminmax()).isfinite().all():
            row = int(numbers[~values.isfinite().all(1)].min())
            raise DmlpError(
                f"{self.name} has NaN or infinite values in row {row:,}, counting from 0. "
                "Compute that row's features again, or remove it and its label."
            )
        return values

    def fingerprint(self) -> str:
        """Of the shape and some spread-out rows: hashing gigabytes would take longer than purifying them."""
        return fingerprint(self.shape, self[:: max(1, self.shape[0] // 256)])


def open_matrix(path: Path) -> Matrix:
    suffix = path.suffix.lower()
    with explaining_damage(path):
        if suffix == ".npy":
            file = NpyFile(path)
            return replace(Matrix.of_array(file.array(), str(path)), open=file.array)
        if suffix in (".parquet", ".pq"):
            return Matrix.of_array(_read_list_column(path), str(path))
        if suffix in (".pt", ".pth", ".pkl", ".pickle", ".npz", ".csv", ".h5"):
            raise DmlpError(
                f"{path}: dmlp reads features from .safetensors, .npy or .parquet. Save it with numpy.save."
            )
        return _matrix_in(SafetensorsFile(path), "features")


def write_matrix(
    path: Path, pieces: Iterable[Piece], large: dict[str, Tensor], small: dict[str, Tensor], header: dict[str, Any]
) -> None:
    """A safetensors file. The library would need it all in memory, so `large` has meta tensors, which `pieces` fill."""
    entries: dict[str, object] = {"__metadata__": {METADATA_KEY: json.dumps(header, sort_keys=True)}}
    kinds, starts, end = {torch.int64: "I64", torch.float16: "F16", torch.uint8: "U8"}, {}, 0
    # Wider types come first, so that each tensor is aligned.
    for name, tensor in sorted((large | small).items(), key=lambda item: -item[1].itemsize):
        starts[name], end = end, end + tensor.nbytes
        entries[name] = {"dtype": kinds[tensor.dtype], "shape": tensor.shape, "data_offsets": (starts[name], end)}
    text = json.dumps(entries).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        base = file.write(len(text).to_bytes(8, "little") + text)
        if hasattr(os, "posix_fallocate"):  # writing into space that is already there is quicker
            os.posix_fallocate(file.fileno(), 0, base + end)
        for name, tensor in small.items():
            file.seek(base + starts[name])
            file.write(tensor.contiguous().numpy().data)
        for name, rows, values in pieces:
            breaks = [0, *(np.flatnonzero(np.diff(rows) != 1) + 1).tolist(), len(rows)]
            for first, stop in pairwise(breaks):
                file.seek(base + starts[name] + int(rows[first]) * values[0].nbytes)
                file.write(values[first:stop].data)
        file.truncate(base + end)


def _matrix_in(file: SafetensorsFile, wanted: str) -> Matrix:
    path, tensors = file.path, file.entries
    names = [name for name, entry in tensors.items() if len(entry["shape"]) == 2]
    if wanted not in names and len(names) != 1:
        raise DmlpError(f"{path} must hold one 2-D tensor, or one named {wanted!r}. It has {some_of(list(tensors))}.")
    entry = tensors[name := wanted if wanted in names else names[0]]
    if entry["dtype"] not in SAFETENSORS_DTYPES:
        raise DmlpError(f"{path} holds {entry['dtype']} values. Save the features as float16, bfloat16 or float32.")
    return Matrix(str(path), lambda: file.array(name), tuple(entry["shape"]), entry["dtype"] == "BF16", file=file)


def _read_list_column(path: Path) -> Array:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    schema = pq.read_schema(path)
    lists = [field for field in schema if pa.types.is_nested(field.type) and hasattr(field.type, "value_type")]
    names = [field.name for field in lists if pa.types.is_floating(field.type.value_type)]
    if len(names) != 1:
        raise DmlpError(f"{path} must have one column that holds lists of floats. It has {some_of(names) or 'none'}.")
    column = pq.read_table(path, columns=names)[0]
    widths = pc.list_value_length(column).fill_null(0).to_numpy()
    if len(odd := np.flatnonzero(widths != widths.max(initial=0))):
        raise DmlpError(f"{path}, row {odd[0] + 1}, has {widths[odd[0]]} numbers where others have {widths.max()}.")
    values: Array = pc.list_flatten(column).to_numpy()
    return values.reshape(len(widths), -1)
