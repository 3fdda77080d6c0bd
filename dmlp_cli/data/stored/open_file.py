"""A file of arrays that stays open, so that every read sees one version of it, even after its name is taken over."""

import json
import math
import mmap
import os
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor

from dmlp_cli.data.stored.formats import METADATA_KEY, Header, read_header
from dmlp_cli.errors import DmlpError

# NumPy has no bfloat16, so those bytes travel as integers.
SAFETENSORS_DTYPES = {"BOOL": "?", "BF16": "<i2", "F16": "<f2", "F32": "<f4", "F64": "<f8"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)
}
_OPEN: weakref.WeakSet[OpenFile] = weakref.WeakSet()


class OpenFile:
    """Closed by `close`, or when nothing refers to it."""

    def __init__(self, path: Path) -> None:
        self.path, self._file = path, path.open("rb")
        self._status = os.fstat(self._file.fileno())
        self.close = weakref.finalize(self, self._file.close)
        _OPEN.add(self)

    def _map(self, dtype: DTypeLike, shape: tuple[int, ...], offset: int, is_fortran: bool = False) -> np.ndarray:
        """The mapping lasts as long as the array."""
        # An open file is safe from a rename, but `numpy.save` and `cp` write over the same bytes.
        now, then = None if self._file.closed else os.fstat(self._file.fileno()), self._status
        if now is None or (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns):
            raise DmlpError(f"{self.path} was rewritten while dmlp was reading it. Run the command again.")
        if (end := offset + math.prod(shape) * np.dtype(dtype).itemsize) > now.st_size:
            raise ValueError(f"it has {now.st_size:,} of {end:,} bytes")
        pages = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.ndarray(shape, dtype, pages, offset, order="F" if is_fortran else "C")


class NpyFile(OpenFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        is_first_version = np.lib.format.read_magic(self._file) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        self._shape, self._is_fortran, self._dtype = read(self._file)
        self._start = self._file.tell()
        if self._dtype.hasobject:
            raise ValueError("it holds Python objects")

    def array(self) -> np.ndarray:
        return self._map(self._dtype, self._shape, self._start, self._is_fortran)


class SafetensorsFile(OpenFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        read_header(path)  # has the library check the layout
        length = int.from_bytes(self._file.read(8), "little")
        self.entries: dict[str, Any] = json.loads(self._file.read(min(length, self._status.st_size)))
        text = (self.entries.pop("__metadata__", None) or {}).get(METADATA_KEY)
        self.header: Header | None = json.loads(text) if text else None
        self._start = 8 + length

    def array(self, name: str) -> np.ndarray:
        if (entry := self.entries.get(name)) is None:
            raise DmlpError(f"{self.path} is damaged: it has no tensor {name!r}. Copy or make it again.")
        offset = self._start + entry["data_offsets"][0]
        return self._map(SAFETENSORS_DTYPES[entry["dtype"]], tuple(entry["shape"]), offset)

    def tensor(self, name: str) -> Tensor:
        """A copy in memory."""
        return torch.from_numpy(self.array(name).copy())


def close_readers(path: Path) -> None:
    """Close `path` wherever this process has it open. Their later reads are refused."""
    with suppress(OSError):
        status = path.stat()
        for file in list(_OPEN):
            if os.path.samestat(file._status, status):
                file.close()
