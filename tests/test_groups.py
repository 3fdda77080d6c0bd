"""Related rows keep their own labels and never judge one another, and classes that look alike are named."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import ImageOps

from dmlp_cli import purify_arrays
from tests.helpers import dmlp, read_rows, write_table
from tests.pictures import picture
from tests.synthetic import clusters

COLOURS = {"red": (200, 60, 60), "green": (60, 200, 60), "blue": (60, 60, 200)}


def patients(count=120, each=6):
    """Every row of a patient has one label, which is wrong for a tenth of them."""
    data = clusters(rows=count, classes=3, width=64, noise=0.1, distance=8)
    spread = 0.7 * torch.randn(count * each, 64, generator=torch.Generator().manual_seed(0))
    patient = torch.arange(count).repeat_interleave(each)
    return data.features[patient] + spread, data.given[patient], data.truth[patient], patient


def test_a_patients_rows_do_not_vouch_for_one_another():
    features, given, truth, patient = patients()
    found = [
        purify_arrays(features, given, groups=groups, skip_duplicates=True)
        .is_label_issue[given != truth]
        .double()
        .mean()
        for groups in (patient, None)
    ]
    assert found[0] > 0.8 and found[1] < 0.3


def test_a_group_column_is_found_remembered_and_named_where_it_crosses_the_split():
    features, given, _, patient = patients(60)
    np.save("e.npy", features.numpy())
    rows = [(row, int(given[row]), int(patient[row]), "train" if row % 6 else "test") for row in range(360)]
    words = ("purify", "--features", "e.npy", "--labels", "t.csv", "--skip-duplicates", "--json")
    write_table("t.csv", rows, ("id", "label", "patient_id", "split"))
    result = dmlp(*words)
    assert result.json["groups"]["count"] == result.json["groups"]["held_out_with_relatives"] == 60
    assert "patient_id" in result.stderr and not result.json["actions"]["drop"]
    assert dmlp(*words, "--group-column", "none", "--out", "apart").json["groups"]["count"] == 0

    write_table("t.csv", rows, ("id", "label", "visit", "split"))
    dmlp(*words, "--group-column", "vist").refused("vist", "visit")
    assert dmlp(*words, "--group-column", "visit").json["groups"]["column"] == "visit"
    assert dmlp(*words).json["groups"]["count"] == 60


def test_one_class_under_two_names_is_named_and_left_alone():
    data = clusters(classes=5, noise=0)
    given = torch.where((data.truth == 0) & (torch.arange(1500) % 2 == 0), 5, data.truth)
    result = purify_arrays(data.features, given)
    assert result.summary["indistinct_classes"] == [["0", "5"]]
    assert result.labels == result.given_labels and float(result.weights.mean()) > 0.99


def purified_pictures(pictures):
    """`pictures` are by path. Each class gets twenty more, which are related to none."""
    others = {
        f"train/{name}/{seed}.png": picture(colour, 100 * at + seed)
        for at, (name, colour) in enumerate(COLOURS.items(), 1)
        for seed in range(20)
    }
    for name, image in (others | pictures).items():
        (path := Path("photos", name)).parent.mkdir(parents=True, exist_ok=True)
        image.save(path)
    dmlp("features", "photos", "--encoder", "pixels").ok(), dmlp("purify").ok()
    return {row["id"]: row for row in read_rows("purified/labels.csv")}


@pytest.mark.parametrize("are_variants", [True, False])
def test_roboflows_names_join_only_what_the_features_bear_out(are_variants):
    data, count = clusters(rows=300, classes=3, width=64, noise=0, distance=8), 40
    features, own = data.features.clone(), data.truth[:count]
    twins = (
        features[:count]
        if are_variants
        else torch.stack([features[data.truth == each][-1 - at] for at, each in enumerate(own)])
    )
    features = torch.cat([features, twins + 0.8 * torch.randn(count, 64, generator=torch.Generator().manual_seed(0))])
    np.save("e.npy", features.numpy())
    rows = [
        (f"{at % 300}_jpg.rf.{at:032}.jpg", int(label), "train" if at < 300 else "test")
        for at, label in enumerate([*data.truth, *own])
    ]
    write_table("t.csv", rows, ("id", "label", "split"))
    summary = dmlp("purify", "--features", "e.npy", "--labels", "t.csv", "--skip-duplicates", "--json").json
    assert summary["actions"]["drop"] == count * are_variants


def test_a_class_that_lies_in_one_group_is_still_a_class():
    data = clusters(rows=600, noise=0)
    result = purify_arrays(data.features, data.given, groups=torch.where(data.truth == 0, -1, torch.arange(600) // 4))
    assert not result.summary["placeholders"] and result.labels == result.given_labels
    assert result.weights[data.truth == 0].mean() > 0.95


@pytest.mark.parametrize(("label", "is_dropped"), [("red", True), ("green", False)])
def test_a_turned_test_image_is_a_leak_and_is_dropped_unless_the_turn_may_be_the_class(label, is_dropped):
    held_out = {f"test/{name}/t.png": picture(colour, at) for at, (name, colour) in enumerate(COLOURS.items())}
    rows = purified_pictures(
        held_out | {(name := f"train/{label}/turned.png"): ImageOps.flip(held_out["test/red/t.png"])}
    )
    assert "leak" in rows[name]["reasons"] and (rows[name]["action"] == "drop") == is_dropped
    assert rows[name]["group"] == rows["test/red/t.png"]["group"] != ""
