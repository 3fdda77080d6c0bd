"""Shards as repositories on the Hugging Face Hub have them."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dmlp_cli.data import hub
from tests.helpers import COLOURS, dmlp, make_images, write_table
from tests.layouts import encode, listed, purified

NAMES = list(COLOURS)


def shard(name, images=None, named=(), **columns):
    images = images or [b"x"] * len(next(iter(columns.values())))
    features = {column: {"_type": "ClassLabel", "names": NAMES} for column in named}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    Path("data", name).parent.mkdir(parents=True, exist_ok=True)
    columns = {"img": [{"bytes": image, "path": None} for image in images]} | columns
    pq.write_table(pa.table(columns, metadata=metadata), f"data/{name}.parquet")


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        ("data/train-00000-of-00001-ab12 data/ood-00000-of-00001-cd34", "train,ood"),
        ("default/train/0000 default/ood/0000", "train,ood"),
        ("mnist/mnist-train mnist/mnist-test", "train,test"),
        ("test_set/train-00000-of-00001 test_set/test_ood-00000-of-00001", "train,test_ood"),
        ("part-0 part-1", ","),
    ],
)
def test_split_names(paths, names):
    paths = [f"{path}.parquet" for path in paths.split()]
    hub.check_one_configuration(paths, Path())
    assert list(hub.splits_of(paths).values()) == names.split(",")


@pytest.mark.parametrize("name", ["train-00000-of-00001", "train/0000"])
def test_several_configurations_are_refused(name):
    shard(f"full/{name}", label=[0, 1]), shard(f"cropped/{name}", label=[0, 1])
    encode("data").refused("'cropped', 'full'", "configurations")


def test_configurations_that_only_the_card_tells_apart():
    shard("full_train", label=[0, 1])
    Path("data/README.md").write_text("---\nconfigs:\n- config_name: full\n- config_name: 'full_size'\n---\n")
    assert len(listed()) == 2
    shard("full_size_train", label=[0, 1])
    encode("data").refused("'full', 'full_size'")


def test_the_label_column():
    shard("train", named=["colour"], colour=[0, 1], note=["a", "b"]), shard("test", note=["c"])
    assert listed().labels == ["", "red", "green"]
    encode("data", "--label-column", "color").refused("'color'", "Did you mean colour")
    shard("train", fine_label=[0, 1], coarse_label=[0, 0])
    encode("data").refused("'fine_label'", "--label-column")
    assert listed(label_column="fine_label").labels == ["", "0", "1"]


@pytest.mark.parametrize(("numbers", "labels"), [([0, 1, -1], ["0", "1", ""]), ([1, -1], ["1", "-1"])])
def test_minus_one_without_class_names(numbers, labels):
    shard("train", label=numbers)
    assert listed().labels == labels


def test_a_link_into_the_cache_is_read_and_written_back():
    case = make_images(Path(), noise=0.15)
    images = [(case.source / name).read_bytes() for name in case.ids]
    shard("train", images, ["fine_label"], fine_label=list(map(NAMES.index, case.given)))
    Path("data/train.parquet").rename("0a1b")
    Path("data/train.parquet").symlink_to("../0a1b")
    encode("data/train.parquet").ok()
    purified()
    dmlp("export").ok(), dmlp("export", "--format", "table").ok()
    assert pq.read_table("corrected/train.parquet")["fine_label"].to_pylist() == list(map(NAMES.index, case.true))


def test_a_shard_without_class_names_takes_those_of_the_others():
    case = make_images(Path(), noise=0)
    images, numbers = [(case.source / name).read_bytes() for name in case.ids], list(map(NAMES.index, case.true))
    shard("train", images[:87], ["label"], label=numbers[:87]), shard("test", images[87:], label=[0, 1, -1])
    encode("data").ok()
    rows = purified("--val", write_table("clean.csv", [("test/0", "blue")]))
    assert [rows[f"test/{row}"]["given_label"] for row in range(3)] == ["red", "green", ""]
    dmlp("export", "--format", "table").ok()
    assert pq.read_table("corrected/test.parquet")["label"].to_pylist() == [2, 1, -1]
