"""Copies, leaks, junk and rejections, from `purify` to the commands that follow it."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook
from PIL import Image

from dmlp_cli.data.classes import Classes
from dmlp_cli.data.stored.purified import read_purified
from dmlp_cli.data.tables.rewriting import rewrite_table
from dmlp_cli.data.tables.table import read_table
from dmlp_cli.settings import TableOptions
from dmlp_cli.training.training_set import TrainingSet
from tests.helpers import COLOURS, dmlp, make_embeddings, read_rows, write_table
from tests.pictures import COPIES, Catalogue, picture, purify
from tests.reviewing import edit_table

LABELS, VERDICTS = Path("purified/labels.csv"), Path("purified/verdicts.csv")


@pytest.fixture
def messy():
    data = Catalogue()
    data.copy("same.png", "0.png", "mirrored")
    data.copy("disputed.png", "1.png", "cropped", "blue")
    data.copy("leak.png", "119.png", "smaller")
    data.add("blank.png", Image.new("RGB", (64, 64), "white"), "red")
    data.add("junk.png", picture((225, 225, 225), 999), "green")
    return data.encode()


def trained_ids():
    purified = read_purified(Path("purified"))
    rows = TrainingSet.of(purified, Path("purified"), Classes(purified.labels), False).rows
    return {purified.ids[row] for row in rows.tolist()}


def test_every_fault_gets_its_reason(messy):
    summary, rows = purify()
    found = {
        name: tuple(rows[name][key] for key in ("action", "reasons", "duplicate_of"))
        for name in rows
        if not name[0].isdigit()
    }
    assert "outlier" in found.pop("junk.png")[1].split()
    assert found == {
        "same.png": ("keep", "duplicate", "0.png"),
        "disputed.png": ("relabel", "label duplicate", "1.png"),
        "leak.png": ("drop", "leak", "119.png"),
        "blank.png": ("drop", "blank", ""),
    }
    assert (rows["junk.png"]["action"], rows["disputed.png"]["label"], rows["leak.png"]["predicted_label"]) == (
        "review",
        "green",
        "blue",
    )
    assert {"label": "green", "given": {"1.png": "green", "disputed.png": "blue"}} in summary["copies"]["conflicts"]
    assert summary["reasons"] == {
        name: sum(name in row["reasons"].split() for row in rows.values()) for name in summary["reasons"]
    }
    assert trained_ids() == {f"{row}.png" for row in range(105)}
    printed = dmlp("purify").ok().stdout
    assert all(words in printed for words in ("leak", "outlier", "disputed.png (blue)"))


def test_dropped_rows_are_not_exported(messy):
    purify()
    kept = [name for name, _, _ in messy.rows if name not in ("leak.png", "blank.png")]
    assert dmlp("export", "--json").json["left_out"] == 2
    dmlp("export", "--format", "table").ok()
    assert (
        [row["id"] for row in read_rows("corrected/catalogue.csv")]
        == [row["id"] for row in read_rows("export/files.csv")]
        == kept
    )


def test_verdicts_on_copies(messy):
    write_table("val.csv", [("same.png", "blue"), ("1.png", "green"), ("disputed.png", "blue")])
    rows = purify("--val", "val.csv")[1]
    assert (rows["0.png"]["label"], rows["0.png"]["duplicate_of"]) == ("blue", "same.png")
    assert [rows[name]["label"] + rows[name]["duplicate_of"] for name in ("1.png", "disputed.png")] == ["green", "blue"]


@pytest.mark.parametrize("header", [("id", "label", "action"), ("Image", "Action")])
def test_a_rejection_survives_and_is_never_asked_about(messy, header):
    write_table("val.csv", [(name, *[""] * (len(header) - 2), "Drop") for name in ("0.png", "119.png")], header)
    purify("--val", "val.csv")
    for flags in ((), ("--overwrite",)):
        rows = purify(*flags)[1]
        assert [(rows[name]["action"], rows[name]["reasons"]) for name in ("0.png", "119.png")] == [
            ("drop", "rejected")
        ] * 2
        # Their copies now stand alone.
        assert [rows[name]["action"] + rows[name]["duplicate_of"] for name in ("same.png", "leak.png")] == ["keep"] * 2
    assert "0.png" not in dmlp("select", "--count", 500, "--json").json["ids"]
    dmlp("train", "--method", "eac").ok()
    assert dmlp("evaluate", "--json").json["rows"] == 14


def test_edits_become_verdicts(messy):
    purify()
    edit_table(LABELS, {"2.png": {"action": "drop"}, "3.png": {"label": "Blue"}, "leak.png": {"action": "keep"}})
    assert "2.png" not in dmlp("select", "--count", 500, "--json").json["ids"]
    assert "2.png" not in trained_ids()
    for _ in range(2):
        rows = purify()[1]
        assert [rows[name]["action"] for name in ("2.png", "3.png", "leak.png")] == ["drop", "trusted", "trusted"]
        assert rows["3.png"]["label"] == "blue"
    assert [row["id"] for row in read_rows(VERDICTS)] == ["2.png", "3.png", "leak.png"]


def test_overwrite_discards_no_edit(messy):
    purify()
    edit_table(LABELS, {"2.png": {"action": "drop"}, "3.png": {"label": "blue"}})
    rows = purify("--overwrite")[1]
    assert (rows["2.png"]["action"], rows["3.png"]["label"]) == ("drop", "blue")


def test_verdicts_do_not_cross_to_other_classes(messy):
    purify()
    edit_table(LABELS, {f"{row}.png": {"action": "trusted"} for row in range(5)})
    purify()
    write_table("other.csv", [(row[0], ("new", "worn")[at % 2]) for at, row in enumerate(messy.rows)])
    dmlp("purify", "--labels", "other.csv").refused("other classes", "--out")


def test_eac_follows_edits_in_a_sorted_table():
    case = make_embeddings(Path())
    inputs = ("--features", case.source, "--labels", case.truth)
    dmlp("purify", *inputs).ok()
    rows = sorted(read_rows(LABELS), key=lambda row: row["label"])
    edits = {"class0": {"label": "class1"}, "class1": {"label": "class0"}, "class2": {"action": "drop"}}
    write_table(LABELS, [(row | edits[row["label"]]).values() for row in rows], list(rows[0]))
    dmlp("train", "--method", "eac").ok()
    confusion = dmlp("evaluate", *inputs, "--json").json["confusion"]
    assert (confusion["class0"], confusion["class1"]) == ({"class1": 100}, {"class0": 100})
    assert "class2" not in confusion["class2"]


@pytest.mark.parametrize("method", [("eac",), ("naive", "--epochs", 1)])
def test_evaluate_names_near_copies_and_scores_without_them(messy, method):
    purify()
    dmlp("train", "--method", *method).ok()
    Path("test/red").mkdir(parents=True)
    for row, (how, copy) in enumerate(COPIES.items()):
        copy(Image.open(f"photos/{row + 10}.png")).save(f"test/red/{how}.png")
    for row in range(5):
        picture(COLOURS["red"], 500 + row).save(f"test/red/new{row}.png")
    done = dmlp("evaluate", "test", "--json")
    assert done.json["copies"] == {f"red/{how}.png": f"{row + 10}.png" for row, how in enumerate(COPIES)}
    assert "red/mirrored.png, a copy of 16.png" in done.stderr
    for how in COPIES:
        shutil.move(f"test/red/{how}.png", how)
    assert done.json["accuracy_without_copies"] == dmlp("evaluate", "test", "--json").json["accuracy"]
    shutil.move("exact", "test/red/exact.png")
    Path("feats.safetensors").unlink()
    done = dmlp("evaluate", "test", "--json")
    assert done.json["copies"] == {"red/exact.png": ""}
    assert "only exact copies" in done.stderr


@pytest.mark.parametrize("suffix", ["csv", "json", "jsonl", "parquet", "xlsx", "formula.xlsx"])
@pytest.mark.parametrize("removed", [{0}, {3}, {0, 1, 3}, {1, 2}])
def test_rows_are_left_out_of_every_form_of_table(suffix, removed):
    records, source = [{"id": f"{row}.png", "label": "ab"[row % 2]} for row in range(4)], Path(f"in.{suffix}")
    if suffix == "csv":
        write_table(source, [record.values() for record in records])
    elif suffix == "parquet":
        pq.write_table(pa.Table.from_pylist(records), source)
    elif "xlsx" in suffix:
        book = Workbook()
        for row in [records[0], *(record.values() for record in records)]:
            book.active.append(list(row))
        book.create_sheet()["A1"] = "=1+1" if "formula" in suffix else None
        book.save(source)
    else:
        source.write_text(json.dumps(records, indent=1) if suffix == "json" else "\n".join(map(json.dumps, records)))
    rewrite_table(source, TableOptions(), {2: "b"}, Path(f"out.{suffix}"), removed)
    table = read_table(Path(f"out.{suffix}"))
    assert list(zip(table.ids, table.labels, strict=True)) == [
        (f"{row}.png", "abbb"[row]) for row in range(4) if row not in removed
    ]
