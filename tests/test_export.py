import errno
import json
import os
import shutil
from pathlib import Path
from unittest.mock import patch
from xml.etree import ElementTree

import pytest

from dmlp_cli.data.stored.safe_names import Names
from tests.helpers import dmlp, read_rows, snapshot, write_table
from tests.reviewing import edit_table, encode_images

OUT, LABELS = Path("export"), Path("purified/labels.csv")
FULL = OSError(errno.ENOSPC, "No space left on device")


@pytest.fixture
def case():
    """Rows 0 and 3 are both red and both named 1.jpg. Row 80 is for review, and row 81 is skipped."""
    case = encode_images(rename={0: "a/1.jpg", 3: "b/1.jpg", 6: "50% & #1.png"})
    dmlp("purify", "--val", case.clean).ok()
    changes = {name: {"label": label, "action": "trusted"} for name, label in zip(case.ids, case.true, strict=True)}
    edit_table(LABELS, changes | {"0080.png": {"action": "review"}, "0081.png": {"action": "skipped"}})
    return case


def places():
    return {row["id"]: row["exported_as"] for row in read_rows(OUT / "files.csv")}


@pytest.mark.parametrize("copy", [False, True])
def test_class_folders(case, copy):
    sources = snapshot(case.source)
    assert dmlp("export", "--json", *["--link"] * (not copy)).json == {
        "out": "export",
        "exported": 88,
        "review": 1,
        "left_out": 1,
    }
    expected = {name: f"images/{label}/{name}" for name, label in zip(case.ids, case.true, strict=True)}
    expected |= {"a/1.jpg": "images/red/1.jpg", "b/1.jpg": "images/red/1-2.jpg", "0080.png": "review/blue/0080.png"}
    del expected["0081.png"]
    assert places() == expected
    written = {name: content for name, content in snapshot(OUT).items() if "/" in name}
    assert written == {place: sources[name] for name, place in expected.items()}
    assert {(OUT / place).is_symlink() for place in written} == {not copy}
    dmlp("export").ok()
    assert snapshot(case.source) == sources


@pytest.mark.parametrize(
    "command",
    [
        "export --format table --out purified",
        "export --format label-studio --out purified",
        "export --format table --out second",
        "select --out purified/labels.csv",
        "select --out purified/verdicts.csv",
        "predict --features feats.safetensors --out purified/labels.csv",
        "evaluate --out purified/labels.csv",
    ],
)
def test_no_other_command_replaces_purified_labels(case, command):
    shutil.copytree("purified", "second")
    before = snapshot("purified"), snapshot("second")
    dmlp(*command.split(), "--overwrite").refused("holds purified labels", "--out")
    assert (snapshot("purified"), snapshot("second")) == before


def test_any_class_name_stays_inside_the_folder(case):
    names = [
        "../x",
        "..",
        "/tmp/x",
        "T-shirt/top",
        "a\\b",
        "CON",
        "nul.txt",
        "x" * 999,
        "靴" * 99 + "a",
        "靴" * 99 + "b",
    ]
    edit_table(LABELS, {name: {"label": label} for name, label in zip(case.ids[10:], names, strict=False)})
    before = set(os.listdir())
    dmlp("export").ok()
    assert set(os.listdir()) == before | {"export"}
    folders = [(OUT / places()[name]).parent for name in case.ids[10:20]]
    assert {folder.resolve().parent for folder in folders} == {(OUT / "images").resolve()}
    assert len(set(folders)) == len(names)
    assert [folder.name for folder in folders[:6]] == [
        "%2E.%2Fx",
        "%2E%2E",
        "%2Ftmp%2Fx",
        "T-shirt%2Ftop",
        "a%5Cb",
        "%43ON",
    ]
    assert [row["label"] for row in read_rows(OUT / "files.csv")[10:20]] == names


def test_names_differ_even_on_a_case_blind_disk():
    names = Names()
    assert [names.claim(stem, ".jpg") for stem in ("a", "A", "a-2", "a")] == [
        "a.jpg",
        "A-2.jpg",
        "a-2-2.jpg",
        "a-3.jpg",
    ]
    assert not names.claim("x" * 199 + " y").endswith(" ")


def test_edits_to_labels_csv_are_honoured(case):
    changes = {
        "0010.png": {"label": "teal"},
        "0011.png": {"label": "RED"},
        "0012.png": {"id": "../clean.csv", "as_written": ""},
    }
    edit_table(LABELS, changes | {"0013.png": {"label": ""}})
    (case.source / "0014.png").unlink()
    result = dmlp("export", "--json")
    assert result.json["left_out"] == 4
    assert "0014.png: no such image" in result.stderr
    assert [places()[name] for name in ("0010.png", "0011.png")] == ["images/teal/0010.png", "images/red/0011.png"]


def test_an_edited_export_and_other_folders_are_not_replaced(case):
    dmlp("export").ok()
    (OUT / "images/red/1.jpg").rename(OUT / "images/blue/1.jpg")
    Path("mine").mkdir()
    Path("mine/notes").write_text("mine")
    before = snapshot(Path())
    dmlp("export").refused("has been edited", "--overwrite")
    for out in ("images", "images/new", "purified", ".", "mine", "clean.csv"):
        dmlp("export", "--out", out, "--overwrite").refused("--out")
    assert snapshot(Path()) == before
    dmlp("export", "--overwrite").ok()
    assert not (OUT / "images/blue/1.jpg").exists()


def test_what_cannot_be_written_again_is_never_removed(case):
    dmlp("export").ok()
    added, edited, orphan = (OUT / "images/red/mine.png", OUT / places()["0009.png"], OUT / places()["0010.png"])
    others = [OUT / ".git/HEAD", OUT / "README", OUT / "images/red/Thumbs.db"]
    for path in others:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    dmlp("export").ok()
    added.write_text("mine")
    edited.write_text("mine")
    (case.source / "0010.png").unlink()
    edit_table(LABELS, {"0011.png": {"label": "red"}})
    before = snapshot(OUT)
    dmlp("export").refused("0010.png is a copy whose original is gone, and 2 more", "--overwrite")
    assert snapshot(OUT) == before
    for flags in ([], ["--link"], []):
        assert "stay where they are" in dmlp("export", "--overwrite", *flags).ok().stderr
        assert [path.read_text() for path in (added, edited, *others)] == ["mine"] * 5
        assert orphan.exists() and list(OUT.rglob("0011.png")) == [OUT / "images/red/0011.png"]


@pytest.mark.parametrize("linked", ["0010.png", "a"])
def test_a_file_that_an_input_resolves_to_is_never_removed(case, linked):
    dmlp("export").ok()
    (case.source / linked).rename(kept := OUT / "images/blue" / linked)
    (case.source / linked).symlink_to(kept.resolve())
    before = snapshot(OUT)
    dmlp("export", "--overwrite").refused("is an input", "--out")
    assert snapshot(OUT) == before


def test_an_export_that_is_cut_short_is_finished_by_the_next(case):
    dmlp("export").ok()
    edit_table(LABELS, {name: {"label": "red"} for name in case.ids[10:20]})
    for step in ("unlink", "rename"):
        real, calls = getattr(os, step), iter([False, False, True])

        def failing(path, *arguments, real=real, calls=calls, **options):
            if "images/" in str([path, *arguments]) and next(calls):
                raise KeyboardInterrupt
            return real(path, *arguments, **options)

        with patch.object(os, step, failing):
            assert dmlp("export").code
    dmlp("export").ok()
    assert {name for name in snapshot(OUT) if "/" in name} == set(places().values())


def test_an_export_of_links_with_only_a_seal_is_replaced(case):
    dmlp("export", "--link").ok()
    (OUT / ".dmlp-export").write_text("0f" * 16)
    (OUT / ".dmlp-files.json").unlink()
    dmlp("export").ok()
    assert not any((OUT / place).is_symlink() for place in places().values())


def test_moved_images(case):
    dmlp("export").ok()
    case.source.rename("moved")
    dmlp("export").refused("--images")
    dmlp("export", "--images", "moved", "--link").ok()
    assert (OUT / "images/red/1.jpg").samefile("moved/a/1.jpg")


def test_a_full_disk_leaves_the_earlier_export_whole(case):
    dmlp("export").ok()
    dmlp("export", "--format", "label-studio").ok()
    edit_table(LABELS, {"0010.png": {"label": "teal"}})
    before = snapshot(Path())
    with patch("reflink_copy.reflink", side_effect=OSError):
        with patch.object(shutil, "copyfile", side_effect=FULL):
            dmlp("export").refused("No space left")
        with patch.object(shutil, "disk_usage", return_value=shutil.disk_usage(".")._replace(free=10)):
            dmlp("export").refused("The copies need", "--link")
    with patch.object(os, "fsync", side_effect=[None, FULL]):
        dmlp("export", "--format", "label-studio").refused("No space left")
    assert snapshot(Path()) == before


def test_label_studio_there_and_back(case):
    odd = '<b a="1">&\'靴'
    edit_table(LABELS, {case.ids[6]: {"label": odd, "confidence": "0.75"}})
    steps = dmlp("export", "--format", "label-studio").ok().stderr
    assert f"DOCUMENT_ROOT={Path.cwd()} " in steps and f"source at {case.source.resolve()}." in steps
    tasks, review = (json.loads(Path(f"label-studio/{name}.json").read_text()) for name in ("tasks", "review"))
    assert (len(tasks), [task["data"]["dmlp_id"] for task in review]) == (88, ["0080.png"])
    assert tasks[6]["data"]["image"] == "/data/local-files/?d=images/50%25%20%26%20%231.png"
    choice = {"from_name": "label", "to_name": "image", "type": "choices", "value": {"choices": [odd]}}
    assert tasks[6]["predictions"] == [{"model_version": "dmlp", "score": 0.75, "result": [choice]}]
    choices = ElementTree.parse("label-studio/labeling_config.xml").find("Choices")
    assert (choices.get("name"), choices.get("toName")) == ("label", "image")
    assert [each.get("value") for each in choices] == ["blue", "green", "red", odd]

    blue = [choice | {"value": {"choices": ["blue"]}}]
    tasks[6]["annotations"] = tasks[30]["annotations"] = [{"was_cancelled": False, "result": blue}]
    tasks[31]["annotations"] = [{"was_cancelled": True, "result": blue}]
    Path("project.json").write_text(json.dumps([task | {"id": number} for number, task in enumerate(tasks)]))
    dmlp("purify", "--val", "project.json", "--out", "again").ok()
    trusted = {row["id"]: row["label"] for row in read_rows("again/labels.csv") if row["action"] == "trusted"}
    assert trusted == {case.ids[6]: "blue", case.ids[30]: "blue"}


def test_a_class_that_xml_cannot_hold_is_refused(case):
    edit_table(LABELS, {"0010.png": {"label": "a\x1bb"}})
    dmlp("export", "--format", "label-studio").refused(r"a\x1bb", "Rename it")


def test_extra_columns_come_back_and_do_not_steer_the_export(case):
    rows = [(name, label, "review", "high", "=1+1") for name, label in zip(case.ids, case.given, strict=True)]
    write_table(case.noisy, rows, ("id", "label", "action", "Confidence", "note"))
    dmlp("purify", "--labels", case.noisy, "--val", case.truth, "--overwrite").ok()
    extra = [
        cell for cell in read_rows(LABELS)[0].items() if cell[0] not in ("image_digest", "as_written", "outlier_score")
    ][6:]
    assert extra == [
        ("action", "trusted"),
        ("predicted_label", "red"),
        ("reasons", "" if case.given[0] == "red" else "label"),
        ("duplicate_of", ""),
        ("group", ""),
        ("weight", "1.0000"),
        ("rule", "verified"),
        ("action_original", "review"),
        ("Confidence_original", "high"),
        ("note", "'=1+1"),
    ]
    assert dmlp("export", "--json").json["exported"] == 90
