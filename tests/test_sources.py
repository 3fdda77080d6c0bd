"""Votes of annotators, and unreliable suppliers."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import dmlp, make_embeddings, make_images, write_table
from tests.pictures import purify

INPUTS = ("--features", "embeddings.npy", "--labels", "noisy.csv")


def right(case, rows):
    return np.mean([rows[name]["label"] == label for name, label in zip(case.ids, case.true, strict=True)])


def cast_votes(case, skill):
    """Each annotator gives the true label this often, and the next class otherwise."""
    random, names = np.random.default_rng(0), sorted(set(case.true))
    return [
        (name, names[(names.index(label) + (random.random() > chance)) % len(names)], annotator)
        for name, label in zip(case.ids, case.true, strict=True)
        for annotator, chance in skill.items()
    ]


def test_a_good_annotator_outweighs_two_poor_ones():
    case = make_embeddings(Path(), rows=900, spread=1.5)
    votes = cast_votes(case, {"ann": 0.97, "bob": 0.55, "cy": 0.55})
    write_table("votes.csv", votes, ("id", "label", "Worker ID"))
    write_table("nameless.csv", [vote[:2] for vote in votes])
    alone, nameless = (right(case, purify(*INPUTS, *flags)[1]) for flags in ((), ("--votes", "nameless.csv")))
    summary, rows = purify(*INPUTS, "--votes", "votes.csv")
    assert right(case, rows) > max(0.95, alone + 0.03, nameless - 0.005)
    assert [source["value"] for source in summary["sources"]][2] == "ann"
    assert [rows[name]["given_label"] for name in case.ids] == case.given
    assert all((row["action"] == "keep") <= (row["label"] == row["given_label"]) for row in rows.values())


def test_repeated_ids_are_votes_and_follow_a_changed_table():
    case = make_images(Path())
    write_table("noisy.csv", cast_votes(case, {"ann": 1, "bob": 0.4}), ("id", "label", "annotator"))
    dmlp("features", "images", "--labels", "noisy.csv", "--encoder", "pixels").ok()
    summary, rows = purify()
    assert (summary["newly_labelled"], summary["sources"][0]["value"], right(case, rows)) == (0, "bob", 1)
    write_table("noisy.csv", cast_votes(case, {"ann": 0.4, "bob": 1}), ("id", "label", "annotator"))
    assert purify()[0]["sources"][0]["value"] == "ann"


def test_each_answer_in_a_label_studio_export_is_a_vote():
    case = make_embeddings(Path())
    tasks = {}
    for name, label, annotator in cast_votes(case, {1: 0.95, 2: 0.5}):
        answer = {"id": 1, "completed_by": annotator, "result": [{"from_name": "label", "value": {"choices": [label]}}]}
        tasks.setdefault(name, {"data": {"dmlp_id": name}, "annotations": []})["annotations"].append(answer)
    tasks[case.ids[0]]["annotations"][0]["result"].append({"from_name": "dmlp_reject", "value": {"choices": ["Yes"]}})
    Path("export.json").write_text(json.dumps(list(tasks.values())))
    assert [source["value"] for source in purify(*INPUTS, "--votes", "export.json")[0]["sources"]] == ["2", "1"]
    assert purify(*INPUTS, "--val", "export.json")[1][case.ids[0]]["action"] == "drop"


@pytest.mark.parametrize(
    ("votes", "words"),
    [([("nobody", "class0")], "not in"), ([("row0001", "")], "No label"), ([("row0001", "7")], "share no class")],
)
def test_mistakes_in_votes(votes, words):
    make_embeddings(Path())
    dmlp("purify", *INPUTS, "--votes", write_table("votes.csv", votes)).refused(words)


def test_a_bad_supplier_is_named_and_its_labels_count_less():
    case = make_embeddings(Path(), rows=1500, spread=1.3, noise=0.05)
    suppliers = [f"shop{row % 7}" for row in range(1500)]
    given = [
        f"class{(int(true[-1]) + 1) % 3}" if shop == "shop3" else label
        for label, true, shop in zip(case.given, case.true, suppliers, strict=True)
    ]
    write_table("noisy.csv", zip(case.ids, given, given, strict=True), ("id", "label", "restated"))
    summary, unaware = purify(*INPUTS)
    assert summary["sources"] == []
    write_table("noisy.csv", zip(case.ids, given, suppliers, strict=True), ("id", "label", "supplier"))
    summary, rows = purify(*INPUTS)
    assert [(source["column"], source["value"]) for source in summary["sources"]] == [("supplier", "shop3")]
    assert right(case, rows) > right(case, unaware) + 0.01
    assert "shop3" in dmlp("purify", *INPUTS).ok().stdout
