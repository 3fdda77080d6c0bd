from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from safetensors.torch import save_file

from dmlp_cli.data.stored.matrix import MOST_COLUMNS, open_matrix
from dmlp_cli.errors import DmlpError

VALUES = np.arange(-6, 6).reshape(4, 3) / 4  # exact in every type


def read(name):
    return open_matrix(Path(name))[:].tolist()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f4"])
def test_npy(dtype, order):
    np.save("e.npy", VALUES.astype(dtype, order=order))
    assert read("e.npy") == VALUES.tolist()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_safetensors(dtype):
    save_file({"index": torch.arange(4), "embedding": torch.tensor(VALUES, dtype=dtype)}, "e.safetensors")
    assert read("e.safetensors") == VALUES.tolist()


@pytest.mark.parametrize("kind", [pa.list_(pa.float64()), pa.list_(pa.float32(), 3), pa.large_list(pa.float32())])
def test_parquet_list_column(kind):
    table = pa.table({"id": list("abcd"), "embedding": pa.array(VALUES.tolist(), kind)})
    pq.write_table(table, "e.parquet", row_group_size=3)
    assert read("e.parquet") == VALUES.tolist()


def test_ragged_parquet_names_the_row():
    pq.write_table(pa.table({"embedding": [[1.0, 2.0], None, [3.0, 4.0]]}), "e.parquet")
    with pytest.raises(DmlpError, match="row 2, has 0 numbers"):
        read("e.parquet")


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros(4), r"shape \(4,\)"),
        (np.zeros((0, 3)), r"shape \(0, 3\)"),
        (np.zeros((1, MOST_COLUMNS + 1)), "the limit is 16,384"),
        (np.array([["a"]]), "real numbers"),
        (np.array([[{}]]), "another format"),
        (np.array([[1.0], [np.inf]]), "infinite values in row 1"),
    ],
)
def test_unusable_arrays(array, message):
    np.save("e.npy", array)
    with pytest.raises(DmlpError, match=message):
        read("e.npy")


def test_two_matrices_are_ambiguous():
    save_file({"a": torch.ones(2, 2), "b": torch.ones(2, 2)}, "e.safetensors")
    with pytest.raises(DmlpError, match="one 2-D tensor"):
        read("e.safetensors")


@pytest.mark.parametrize("kept", [0, -10])
@pytest.mark.parametrize("name", ["e.npy", "e.safetensors", "e.parquet"])
def test_truncated_files(name, kept):
    np.save("e.npy", VALUES)
    save_file({"e": torch.tensor(VALUES)}, "e.safetensors")
    pq.write_table(pa.table({"e": VALUES.tolist()}), "e.parquet")
    Path(name).write_bytes(Path(name).read_bytes()[:kept])
    with pytest.raises(DmlpError, match=f"{name} is truncated"):
        read(name)


def test_pickles_are_not_opened():
    torch.save(torch.ones(2, 2), "e.pt")
    with pytest.raises(DmlpError, match="numpy.save"):
        read("e.pt")
