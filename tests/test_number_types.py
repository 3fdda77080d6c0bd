"""Embeddings of every number type go through every command that reads them."""

from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from dmlp_cli.data.stored.formats import fingerprint
from dmlp_cli.tensors import tensor_of
from tests.helpers import dmlp, make_embeddings, read_rows, write_table

IN_NPY = ["f2", "f4", "f8", ">f8", "g", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "?"]
IN_SAFETENSORS = [torch.bfloat16, torch.float64, torch.int16, torch.int64, torch.uint16, torch.bool]


def save(values, dtype):
    values = values > 0 if dtype in ("?", torch.bool) else (10 * values + 60).clip(0, 127)
    if isinstance(dtype, str):
        np.save("e.npy", values.astype(dtype))
        return "e.npy"
    save_file({"embeddings": torch.tensor(values).to(dtype)}, "e.safetensors")
    return "e.safetensors"


@pytest.mark.parametrize("dtype", IN_NPY + IN_SAFETENSORS, ids=str)
def test_purify_with_a_split_then_train_evaluate_and_predict(dtype):
    case = make_embeddings(Path(), width=32)
    features, splits = save(np.load(case.source), dtype), ["test" if row % 7 == 6 else "train" for row in range(300)]
    write_table("labels.csv", zip(case.ids, case.given, splits, strict=True), ("id", "label", "split"))
    dmlp("purify", "--features", features, "--labels", "labels.csv").ok()
    assert case.accuracy([row["predicted_label"] for row in read_rows("purified/labels.csv")]) > 0.95
    dmlp("train", "--method", "eac").ok()
    dmlp("evaluate").ok()
    assert dmlp("evaluate", "--features", features, "--labels", case.truth, "--json").json["accuracy"] > 0.95
    dmlp("predict", "--features", features).ok()
    assert case.accuracy([row["label"] for row in read_rows("predictions.csv")]) > 0.95


@pytest.mark.parametrize(("own", "trusted"), [("f8", "f2"), ("f2", "f8")])
def test_trusted_embeddings_may_have_another_type(own, trusted):
    case, other = make_embeddings(Path(), width=32), make_embeddings(Path("other"), rows=30, width=32, seed=1)
    np.save(case.source, np.load(case.source).astype(own))
    np.save(other.source, np.load(other.source).astype(trusted))
    splits = ["test" if row % 7 == 6 else "train" for row in range(300)]
    write_table("labels.csv", zip(case.ids, case.given, splits, strict=True), ("id", "label", "split"))
    words = ("--features", case.source, "--labels", "labels.csv", "--val-features", other.source, "--val", other.truth)
    for preset in ("auto", "paper"):
        dmlp("purify", *words, "--preset", preset, "--out", preset).ok()
        dmlp("train", "--method", "eac", "--purified", preset, "--out", f"model-{preset}").ok()


def test_an_empty_tensor_can_be_viewed_as_bytes():
    assert tensor_of([]).view(torch.uint8).shape == (0,)


@pytest.mark.parametrize("length", [0, 1])
def test_a_fingerprint_does_not_depend_on_strides(length):
    assert fingerprint(torch.arange(4).as_strided([length], [0], 2)) == fingerprint(torch.full([length], 2))
