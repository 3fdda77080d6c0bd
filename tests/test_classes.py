from pathlib import Path

import pytest

from dmlp_cli.data.classes import MOST_CLASSES, Classes
from dmlp_cli.errors import DmlpError
from tests.helpers import dmlp, write_table
from tests.reviewing import encode_images


def test_names_come_back_exactly():
    labels = ["NA", "None", "007", "T-shirt/top", "靴", "", "-1"]
    classes = Classes(labels)
    assert len(classes) == 6
    assert classes.spell(classes.codes(labels)) == labels


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("cat", "Cat"), ("3", "3.0"), ("3.0", "3"), ("007", "7"), ("café", "cafe\u0301"), ("a b", "a  b"), ("a", "A")]
    + [("7", "\uff17")],
)
def test_another_tables_spelling_joins_the_same_class(ours, theirs):
    classes = Classes([ours, "other"], [theirs])
    assert classes.spell(classes.codes([theirs])) == [ours]
    assert classes.respelled == {theirs: ours}


@pytest.mark.parametrize("labels", [["A", "a"], ["007", "7"], ["3", "3.5"], ["5", "5,000"], ["10", "10.000"]])
def test_distinct_names_stay_apart(labels):
    assert sorted(Classes(labels, labels).names) == labels


def test_the_commonest_spelling_is_kept():
    assert Classes(["Cat", "cat", "cat"], ["CAT"] * 5).names == ["cat"]


def test_too_many_classes():
    with pytest.raises(DmlpError, match="the limit is 50,000"):
        Classes(map(str, range(MOST_CLASSES + 1)))


def test_numbers_sort_as_numbers_and_stored_classes_keep_their_order():
    names = ["-1", "0.5", "2", "10", "class2", "class10"]
    assert Classes(reversed(names)).names == names
    assert Classes.extending(["10", "2"], ["1", "2.0"]).names == ["10", "2", "1"]


def test_names_that_differ_in_case_are_two_classes_if_their_images_differ():
    case = encode_images({"red": "Cardigan", "green": "cardigan", "blue": "fox"})
    given = ["Fox" if label == "fox" and row % 2 else label for row, label in enumerate(case.true)]
    write_table(case.noisy, zip(case.ids, given, strict=True))
    encoded = dmlp("features", case.source, "--labels", case.noisy, "--encoder", "pixels")
    assert [line.lower().split() for line in encoded.stdout.splitlines()[2:5]] == [["cardigan", "30"]] * 2 + [
        ["fox", "30"]
    ]
    dmlp("purify").ok(), dmlp("train", "--method", "eac").ok()
    scores = dmlp("evaluate", case.source, "--labels", case.truth, "--json").json
    assert (scores["accuracy"], len(scores["per_class"])) == (1, 3)
    write_table(case.clean, [(case.ids[0], "CARDIGAN")])
    dmlp("purify", "--val", case.clean).refused("'CARDIGAN' could be")


def test_a_new_trusted_label_is_named_and_may_not_take_over_a_class_unasked():
    case = encode_images({"red": "1-2", "green": "3-5", "blue": "adult"})
    text = case.clean.read_text()
    case.clean.write_text(text.replace("adult", "adlut", 1))
    assert "'adlut' Did you mean adult?" in dmlp("purify", "--val", case.clean).ok().stderr
    case.clean.write_text(text.replace("1-2", "2-Jan"))
    for command in ("purify", "select"):
        dmlp(command, "--val", case.clean).refused("'2-Jan'", "'1-2'", "--new-class")
    assert "2-Jan" in dmlp("purify", "--val", case.clean, "--new-class", "2-Jan", "--json").json["classes"]


@pytest.mark.parametrize("command", [["export"], ["train", "--method", "eac"]])
def test_only_a_confirmed_name_replaces_a_class_in_labels_csv(command):
    encode_images()
    dmlp("purify", "--val", "clean.csv").ok()
    table = Path("purified/labels.csv")
    table.write_bytes(table.read_bytes().replace(b"green", b"lime"))
    dmlp(*command).refused("'lime'", "'green'", "--new-class")
    dmlp(*command, "--new-class", "lime").ok()


@pytest.mark.parametrize("command", ["export", "train --method eac", "evaluate --purified purified --labels clean.csv"])
def test_labels_csv_saved_in_a_code_page(command):
    encode_images({"red": "ação", "green": "pão", "blue": "sal"})
    dmlp("purify").ok()
    table = Path("purified/labels.csv")
    table.write_bytes(table.read_text("utf-8-sig").encode("cp1252"))
    dmlp(*command.split()).refused("labels.csv", "--encoding cp1252")
    assert "among the given" not in dmlp(*command.split(), "--encoding", "cp1252").ok().stderr
    table.write_bytes(table.read_bytes().replace(b"id,", b"name,", 1))
    dmlp(*command.split(), "--encoding", "cp1252").refused("lost its column 'id'")


def test_a_label_for_each_row_is_refused():
    case = encode_images()
    write_table("titles.csv", [(name, f"title {name}") for name in case.ids])
    dmlp("features", case.source, "--labels", "titles.csv", "--encoder", "pixels").refused("--label-column")
    dmlp("purify", "--labels", "titles.csv").refused("a label of their own", "--label-column")
