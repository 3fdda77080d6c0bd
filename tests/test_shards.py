"""Every command works from Parquet that holds its images."""

import json
import pickle
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dmlp_plugins.parquet import reader
from tests.helpers import dmlp, make_images, read_rows, snapshot

NAMES = ["red", "green", "blue"]
ENCODE = ("features", "hub", "--encoder", "pixels", "--json")


def write_shard(case, name, rows, named=True):
    images = [{"bytes": case.images[row], "path": case.ids[row] if named else None} for row in rows]
    described = {"info": {"features": {"label": {"_type": "ClassLabel", "names": NAMES}}}}
    columns = {"image": images, "label": [NAMES.index(case.given[row]) for row in rows]}
    Path("hub/data").mkdir(parents=True, exist_ok=True)
    table = pa.table(columns, metadata={"huggingface": json.dumps(described)})
    pq.write_table(table, f"hub/data/{name}.parquet", row_group_size=16)


@pytest.fixture(params=[True, False], ids=["named", "nameless"])
def case(request):
    case = make_images(Path(), rows=120, noise=0.2)
    case.images = [(case.source / name).read_bytes() for name in case.ids]
    write_shard(case, "test-00000", range(30), request.param)
    write_shard(case, "train-00000", range(30, 100), request.param)
    assert dmlp(*ENCODE).json["encoded"] == 100
    write_shard(case, "train-00001", range(100, 120), request.param)
    assert "20 images have been added" in dmlp("purify").ok().stderr
    assert dmlp(*ENCODE).json["encoded"] == 20
    dmlp("purify").ok()
    case.expected = case.given[:30] + case.true[30:]
    return case


def test_purify_train_and_evaluate(case):
    rows = read_rows("purified/labels.csv")
    assert [row["label"] for row in rows] == case.expected
    assert [row["split"] for row in rows] == ["test"] * 30 + ["train"] * 90
    assert "data:image/jpeg" in Path("purified/report.html").read_text()
    dmlp("train", "--method", "naive", "--epochs", 1).ok()
    for scores in (dmlp("evaluate", "--json").json, dmlp("evaluate", "hub", "--json").json):
        assert (scores["rows"], scores["trained_on"]) == (30, 0)
    assert dmlp("predict", "hub/data/test-00000.parquet", "--json").json["rows"] == 30


def test_exports(case):
    for _ in range(2):
        dmlp("export").ok()
    places = [row["exported_as"] for row in read_rows("export/files.csv")]
    assert [Path("export", place).read_bytes() for place in places] == case.images
    assert all(place.endswith(".png") for place in places)
    dmlp("export", "--link", "--out", "links").refused("--link")
    for _ in range(2):
        dmlp("export", "--format", "label-studio").ok()
    assert sum(name.endswith(".png") for name in snapshot(Path("label-studio"))) == 120

    dmlp("export", "--format", "table").ok()
    before, after = (pq.read_table(f"{folder}/data/train-00000.parquet") for folder in ("hub", "corrected"))
    assert after.schema.equals(before.schema, check_metadata=True) and after["image"].equals(before["image"])
    assert [NAMES[code] for code in after["label"].to_pylist()] == case.expected[30:100]


def test_rows_are_read_in_any_order_and_in_small_batches(case, monkeypatch):
    monkeypatch.setattr(reader, "BATCH_BYTES", 3000)
    shard = pickle.loads(pickle.dumps(reader.open_shard(Path("hub/data/train-00000.parquet"))))
    order = random.Random(0).choices(range(70), k=200)
    assert [shard.read(row) for row in order] == [case.images[30 + row] for row in order]
