"""Images in a Parquet column of {bytes, path}, or of plain bytes, read a batch at a time."""

import os
import threading
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from dmlp_cli.plugin import DmlpError, Shard

BATCH_BYTES = 32 << 20
USUAL_COLUMNS = ("image", "img", "jpg", "png", "photo")


@dataclass
class _Cursor(threading.local):
    """One for all shards, so that a thread holds one batch however many there are."""

    key: object = None
    batches: Iterator[Any] = field(default_factory=lambda: iter(()))
    start: int = 0
    images: Any = ()


_cursor = _Cursor()


def open_shard(path: Path) -> Shard | None:
    """None for a file that holds no images, such as a table of labels or of embeddings."""
    try:
        file = pq.ParquetFile(path)
        if not (found := [each for each in file.schema_arrow if _holds_images(each)]):
            return None
        column, rows = min(found, key=lambda each: each.name.lower() not in USUAL_COLUMNS), file.metadata.num_rows
        is_struct = pa.types.is_struct(column.type)
        content = f"{column.name}.bytes" if is_struct else column.name
        first = next(file.iter_batches(16, columns=[content]), None)
        if first is None or _bytes_of(first).null_count == len(first):  # it only points to files
            return None
        has_names = is_struct and "path" in column.type.names
        names = file.read([f"{column.name}.path"]).flatten()[0].to_pylist() if has_names else [""] * rows
    except pa.ArrowException as error:
        raise DmlpError(f"{path} is not a readable Parquet file ({error}). Download or export it again.") from error
    sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
    reader = _Reader(path, content, [0, *accumulate(sizes)], os.stat(path).st_ctime_ns)
    return Shard([(name or "").strip() for name in names], reader.read)


@dataclass(frozen=True)
class _Reader:
    path: Path
    column: str
    starts: list[int]
    """Of the row groups."""
    version: int

    def read(self, row: int) -> bytes:
        group = bisect_right(self.starts, row) - 1
        key = (os.getpid(), self.path, self.version, group)
        try:
            if _cursor.key != key or row < _cursor.start:
                file = pq.ParquetFile(self.path, buffer_size=1 << 20, pre_buffer=False)
                layout = file.metadata.row_group(group)
                count = max(1, BATCH_BYTES * layout.num_rows // max(1, layout.total_byte_size))
                _cursor.batches = file.iter_batches(count, [group], [self.column], use_threads=False)
                _cursor.key, _cursor.start, _cursor.images = key, self.starts[group], ()
            while row >= _cursor.start + len(_cursor.images):
                _cursor.start += len(_cursor.images)
                _cursor.images = _bytes_of(next(_cursor.batches))
        except pa.ArrowException, OSError, StopIteration:  # the host reports the row as unreadable
            _cursor.key = None
            return b""
        return _cursor.images[row - _cursor.start].as_py() or b""


def _holds_images(column: Any) -> bool:
    if pa.types.is_struct(column.type):
        return "bytes" in column.type.names
    is_binary = pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type)
    return is_binary and any(word in column.name.lower() for word in USUAL_COLUMNS)


def _bytes_of(batch: Any) -> Any:
    return batch[0].flatten()[0] if pa.types.is_struct(batch[0].type) else batch[0]
