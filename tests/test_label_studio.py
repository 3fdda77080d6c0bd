"""Reading Label Studio's exports."""

import json
from pathlib import Path

import pytest

from dmlp_cli.data.tables.ids import IdIndex
from dmlp_cli.data.tables.table import read_table
from dmlp_cli.errors import DmlpError
from dmlp_cli.settings import TableOptions
from tests.helpers import write_table
from tests.training import Messages


def answer(**choices):
    return {"result": [{"from_name": name, "value": {"choices": [choice]}} for name, choice in choices.items()]}


def task(name, *annotations, **data):
    return {"id": 1, "data": {"image": f"/data/local-files/?d={name}"} | data, "annotations": annotations}


def read(tasks, reporter=Messages(), **options):
    Path("export.json").write_text(json.dumps(tasks))
    table = read_table(Path("export.json"), TableOptions(**options), reporter)
    return dict(zip(table.ids, table.labels, strict=True))


def test_only_submitted_answers_to_the_class_control_count():
    tasks = [
        task("my%20cat.png", answer(quality="blurry", label="cat")),
        task("2.png", answer(label="cat") | {"was_cancelled": True}),
        task("3.png", label="dog") | {"predictions": [answer(label="cat")]},
        task("elsewhere.png", answer(quality="blurry"), dmlp_id="4.png"),
    ]
    assert read(tasks) == {"my cat.png": "cat", "2.png": "", "3.png": "", "4.png": ""}


def test_controls_with_other_names():
    assert read([task("1.png", answer(breed="pug"))]) == {"1.png": "pug"}
    both = [task("1.png", answer(breed="pug", quality="good"))]
    assert read(both, label_column="breed") == {"1.png": "pug"}
    with pytest.raises(DmlpError, match="several questions.*--label-column"):
        read(both)


def test_annotators_who_disagree():
    cat, dog, messages = answer(label="cat"), answer(label="dog"), Messages()
    tasks = [
        task("1.png", dog, cat, cat),
        task("2.png", cat, dog),
        task("3.png", cat, cat, dog | {"ground_truth": True}),
    ]
    assert read(tasks, messages) == {"1.png": "cat", "2.png": "", "3.png": "dog"}
    assert "disagree on 2 images" in messages.text


def test_the_csv_export_of_renamed_uploads():
    uploads = [("0a1b2c3d-my_cat_2.png", "cat"), ("0a1b2c3d-my_cat_2.png", "cat"), ("99aabbcc-b.png", "dog")]
    rows = [(n, n, label, 7, f"/data/upload/1/{name}", 2.5) for n, (name, label) in enumerate(uploads)]
    table = read_table(write_table("a.csv", rows, ("annotation_id", "annotator", "choice", "id", "image", "lead_time")))
    assert table.labels == ["cat", "dog"]
    assert IdIndex(["pets/b.png", "pets/my cat (2).png"]).locate(table) == [1, 0]
