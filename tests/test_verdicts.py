"""A verdict stays with its image, and the record of verdicts outlasts tables, spreadsheets and moves."""

import ntpath
import os
import shutil
from pathlib import Path

import pytest

import dmlp_cli as api
from dmlp_cli import paths
from dmlp_cli.data.following import Finder
from dmlp_cli.data.stored.verdict_file import Entry, VerdictFile
from dmlp_cli.data.tables.ids import IdIndex
from dmlp_cli.data.verdicts import Verdict
from tests.helpers import dmlp, make_embeddings, make_images, read_rows, write_table
from tests.reviewing import edit_table, encode_images

LABELS, REJECTED = Path("purified/labels.csv"), Verdict("", False, "drop")


def encode(*args):
    dmlp("features", "images", "--encoder", "pixels", "--image-size", 4, *args).ok()


def decided(*args):
    """After a run: each judged row's label, or `drop`."""
    dmlp("purify", *args).ok()
    rows = [row for row in read_rows(LABELS) if row["action"] in ("trusted", "drop")]
    return {row["id"]: "drop" if row["action"] == "drop" else row["label"] for row in rows}


def save_rows(rows):
    write_table(LABELS, [row.values() for row in rows], list(rows[0]))


@pytest.mark.parametrize(
    ("ids", "last_seen", "entry", "expected"),
    [
        (["a/1.png"], [], Entry("b/1.png", REJECTED, kept_copies=1), None),
        (["b/1.png"], [], Entry("b/1.png", REJECTED, kept_copies=1), 0),
        (["a/1.png"], [], Entry("b/2.png", REJECTED), 0),
        (["a/1.png", "c/1.png"], ["a/1.png", "b/1.png"], Entry("b/1.png", REJECTED, kept_copies=1), 1),
        (["test/x/1.png", "train/x/1.png"], [], Entry("train/y/1.png", REJECTED, kept_copies=1), 1),
        (["train/3"], [], Entry("train/3", REJECTED, kept_copies=1), None),
        (["a/1.png"], [], Entry("b/1.png", Verdict("cat", False)), 0),
    ],
)
def test_a_rejection_does_not_pass_to_an_identical_file_that_was_kept(ids, last_seen, entry, expected):
    finder = Finder(IdIndex(ids), ["h1"] * len(ids), ["cat"] * len(ids), lambda: {(name, "h1") for name in last_seen})
    assert finder.rows_of([entry._replace(digest="h1")]) == [expected]


def test_verdicts_follow_a_renamed_class_folder():
    case = make_images(Path(), noise=0, class_folders=True)
    encode()
    write_table("clean.csv", [(case.ids[0], "red"), (case.ids[1], "red")])
    decided("--val", "clean.csv")
    os.rename("images/red", "images/crimson")
    encode()
    assert decided("--val", "clean.csv") == decided() == {"crimson/0000.png": "crimson", case.ids[1]: "crimson"}


def test_a_merged_class_comes_back_with_its_verdicts_and_votes():
    case = encode_images()
    votes = write_table("votes.csv", list(zip(case.ids, case.true, strict=True)))
    decided("--votes", votes, "--val", write_table("a.csv", [("0001.png", "green")]))
    for name in ("red", "green"):
        write_table(
            case.noisy, [(id_, label.replace("green", name)) for id_, label in zip(case.ids, case.given, strict=True)]
        )
        assert decided() == decided() == {"0001.png": name}
        assert {row["label"] for row in read_rows(LABELS)} == {"red", "blue", name}


def test_a_moved_table_is_not_read_anew():
    case = encode_images()
    decided("--val", write_table("a.csv", [("0000.png", "red")]))
    for old, new in (("0000", "spare"), ("0001", "0000"), ("spare", "0001")):
        os.rename(f"images/{old}.png", f"images/{new}.png")
    encode("--labels", case.noisy)
    assert decided("--val", Path("a.csv").rename("b.csv")) == {"0001.png": "red"}


def test_a_filtered_sheet_is_not_exported_and_loses_nothing():
    encode_images()
    decided("--val", write_table("a.csv", [("0000.png", "red")]))
    save_rows([read_rows(LABELS)[5] | {"action": "drop"}])
    dmlp("export", "--format", "table").refused("lacks 89 of its rows")
    assert decided() == {"0000.png": "red", "0005.png": "drop"}


def test_tables_add_up_until_they_are_forgotten():
    encode_images()
    write_table("a.csv", [("0000.png", "red"), ("0001.png", "green"), ("0002.png", "blue")])
    write_table("b.csv", [("0003.png", "red")])
    decided("--val", "a.csv")
    assert "--forget a.csv" in dmlp("purify", "--val", "b.csv").ok().stderr
    write_table("a.csv", [("0000.png", "blue"), ("0001.png", "green")])
    Path("b.csv").unlink()
    assert decided() == {"0000.png": "blue", "0001.png": "green", "0003.png": "red"}
    dmlp("purify", "--forget", "c.csv").refused("'c.csv'", "'a.csv'")
    assert decided("--forget", "a.csv") == decided() == {"0003.png": "red"}
    assert decided("--forget", "val") == {}


def test_a_new_table_under_an_old_name_takes_nothing_back():
    encode_images()
    decided("--val", write_table("a.csv", [("0000.png", "red"), ("0001.png", "green")]))
    assert len(decided("--val", write_table("a.csv", [("0002.png", "blue")]))) == len(decided()) == 3


def test_a_refused_table_is_not_remembered():
    encode_images()
    decided()
    dmlp("purify", "--val", write_table("a.csv", [("0000.png", "wolf")])).refused("--new-class")
    assert decided() == {}


def test_other_embeddings_with_the_same_ids_get_no_remembered_table():
    first, second = make_embeddings("a"), make_embeddings("b", seed=1)
    decided("--features", first.source, "--labels", first.noisy, "--val", first.clean)
    assert decided("--features", second.source, "--labels", second.noisy) == {}


def test_votes_are_remembered_and_stay_with_their_images():
    case = encode_images()
    votes = [(name, label, who) for name, label in zip(case.ids, case.true, strict=True) for who in "abc"]
    dmlp("purify", "--votes", write_table("votes.csv", votes, ("id", "label", "annotator"))).ok()
    shutil.copy(make_images("new", seed=1).source / "0001.png", "images/0000.png")
    encode("--labels", case.noisy)
    result = dmlp("purify", "--json")
    assert "The votes on '0000.png' are not used" in result.stderr
    assert {each["labels"] for each in result.json["sources"]} == {len(case.ids) - 1}
    assert dmlp("purify", "--forget", "votes", "--json").json["sources"] == []


def test_a_table_from_select_finds_images_that_were_renamed_meanwhile():
    case = encode_images()
    first = api.select(count=5).ids[0]
    edit_table("to_verify.csv", {first: {"action": "drop"}})
    os.rename(f"images/{first}", "images/moved.png")
    write_table(
        case.noisy,
        [(name.replace(first, "moved.png"), "red" if at % 2 else "blue") for at, name in enumerate(case.ids)],
    )
    encode("--labels", case.noisy)
    assert decided("--val", "to_verify.csv") == {"moved.png": "drop"}


def test_an_open_spreadsheet_corrects_its_own_edits_and_overrules_no_other():
    encode_images()
    decided()
    opened = read_rows(LABELS)
    edit_table(LABELS, {"0001.png": {"action": "drop"}})
    decided()
    file = VerdictFile(LABELS.parent)
    reviewed = Entry("0002.png", Verdict("green", False), digest=opened[2]["image_digest"])
    file.record({reviewed.key: reviewed})
    dmlp("export").refused("verdicts.csv has changed")
    for label in ("green", "blue"):
        opened[0]["label"], opened[2]["label"] = label, "red"
        save_rows(opened)
        dmlp("export").refused("older than the last run")
        assert decided() == {"0000.png": label, "0001.png": "drop", "0002.png": "green"}


def test_actions_mean_what_the_manual_says():
    case = encode_images()
    decided()
    wrong = [row["id"] for row in read_rows(LABELS) if row["action"] == "relabel"]
    edit_table(LABELS, {wrong[0]: {"action": "keep"}, wrong[1]: {"action": "trusted"}})
    given, true = (dict(zip(case.ids, labels, strict=True)) for labels in (case.given, case.true))
    dmlp("export", "--format", "table").ok()
    assert {row["id"]: row["label"] for row in read_rows("corrected/noisy.csv")}[wrong[0]] == given[wrong[0]]
    assert decided() == {wrong[0]: given[wrong[0]], wrong[1]: true[wrong[1]]}
    edit_table(LABELS, {wrong[0]: {"action": "review"}})
    assert list(decided()) == [wrong[1]]


@pytest.mark.parametrize(
    "saved", [{"01": "1", "02": "2"}, {"1-2": "2-Jan", "3-5": "5-Mar"}, {"1.50": "1.5", "1e3": "1000"}]
)
def test_what_a_spreadsheet_respells_is_no_edit(saved):
    red, green = saved
    encode_images({"red": red, "green": green, "blue": "other"})
    decided()
    rows = [{name: saved.get(cell, cell) for name, cell in row.items()} for row in reversed(read_rows(LABELS))]
    rows[-1]["label"] = saved[green]
    save_rows(rows)
    assert decided() == {"0000.png": green}


def test_an_unreadable_image_can_be_rejected():
    case = make_images(Path())
    Path("images/0000.png").write_text("broken")
    encode("--labels", case.noisy)
    decided()
    edit_table(LABELS, {"0000.png": {"action": "drop"}})
    assert decided() == {"0000.png": "drop"}


def test_a_replaced_image_is_not_exported_under_the_old_label():
    encode_images()
    decided()
    shutil.copy("images/0001.png", "images/0000.png")
    dmlp("export").refused("'0000.png'", "replaced")


def test_version_2_verdicts_and_edits_follow_their_images():
    stored = Path(__file__).with_name("stored")
    shutil.copytree(stored.with_name("stored-2"), ".", dirs_exist_ok=True)
    shutil.copytree(stored / "images", "images")
    shutil.copy(stored / "noisy.csv", ".")
    assert dmlp("export", "--json").json["left_out"] == 1
    assert dmlp("evaluate", "images", "--labels", stored / "truth.csv", "--json").json["rows"] == 36
    before = {row["id"]: row["label"] for row in read_rows("clean.csv")}
    before |= {"0010.png": "blue", "0011.png": "drop", "0012.png": "green"}
    # Every image takes the name of the next.
    names = {f"{row:04d}.png": f"{row + 1:04d}.png" for row in reversed(range(36))}
    for old, new in names.items():
        os.rename(f"images/{old}", f"images/{new}")
    write_table("noisy.csv", [(names[row["id"]], row["label"]) for row in read_rows("noisy.csv")])
    encode("--labels", "noisy.csv")
    assert decided() == decided() == {names[name]: label for name, label in before.items()}


@pytest.mark.parametrize("broken", ["dmlp_cli.review.pages.page_with", "dmlp_cli.review.thumbnails.decode"])
def test_a_page_that_fails_costs_no_labels(broken, monkeypatch):
    encode_images()
    monkeypatch.setattr(broken, lambda *args, **others: 1 / 0)
    assert "could not be" in dmlp("purify").ok().stderr
    assert "could not be" in dmlp("select").ok().stderr
    assert len(read_rows(LABELS)) == len(read_rows("to_verify.csv")) == 90


def test_inputs_on_another_drive(monkeypatch):
    def on_two_drives(path, start):
        """Windows' own function, with everything under `other` on a second drive."""
        ntpath.relpath(*(("D:" if "other" in Path(each).parts else "C:") + "/" for each in (path, start)))
        return relpath(path, start)

    relpath, case = os.path.relpath, encode_images()
    monkeypatch.setattr(paths.os.path, "relpath", on_two_drives)
    dmlp("purify", "--val", case.clean, "--out", "other/purified").ok()
    assert dmlp("purify", "--out", "other/purified", "--json").json["actions"]["trusted"] == case.trusted
    dmlp("train", "--method", "eac", "--purified", "other/purified").ok()
    dmlp("predict", "images").ok()
    dmlp("export", "--format", "table", "--purified", "other/purified").ok()
