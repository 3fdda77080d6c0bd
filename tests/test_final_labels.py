"""What holds of labels.csv and the training weights, on random mixes of number types, splits, groups and verdicts."""

from collections import Counter, defaultdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from dmlp_cli.data.classes import Classes
from dmlp_cli.data.stored.purified import read_purified
from dmlp_cli.terms import RULE_MEANINGS
from dmlp_cli.training.training_set import TrainingSet
from tests.helpers import dmlp, read_rows, write_table

NUMBER_TYPES = ("f2", "f4", "f8", "i2", "u1")
WIDTH, COPIES = 48, 40


def draw(seed):
    """Classes of unlike sizes, two of which the features cannot tell apart, and exact copies under any label."""
    random = np.random.default_rng(seed)
    sizes = [*random.integers(80, 160, 3), 40, random.integers(3, 12)]
    truth = random.permutation(np.repeat(np.arange(5), sizes))
    centres = random.normal(size=(5, WIDTH)) * random.choice([0.45, 1])
    centres[3] = centres[0]
    features = random.normal(centres[truth])
    is_wrong = random.random(len(truth)) < random.choice([0, 0.1, 0.3])
    given = np.where(is_wrong, random.integers(0, 3, len(truth)), truth)
    source = np.r_[np.arange(len(truth)), random.integers(0, len(truth), COPIES)]
    given = np.r_[given, np.where(random.random(COPIES) < 0.5, given[source[-COPIES:]], random.integers(0, 5, COPIES))]
    names = np.where(random.random(len(source)) < 0.03, "", np.char.add("class", given.astype(str)))
    ids = [f"row{row}" for row in range(len(source))]
    table = {"id": ids, "label": names}
    if seed % 2:
        table["split"] = np.where(random.random(len(ids)) < 0.2, "test", "train")
    if seed % 3:
        table["patient_id"] = random.integers(0, len(ids) // 3, len(ids))
    np.save("e.npy", (features[source] * 15 + 128).clip(0, 255).astype(NUMBER_TYPES[seed % len(NUMBER_TYPES)]))
    write_table("labels.csv", zip(*table.values(), strict=True), list(table))
    verdicts = {
        ids[row]: f"class{truth[source[row]]}" for row in random.permutation(len(ids))[: (0, 5, 60, 0)[seed % 4]]
    }
    words = ["--val", write_table("clean.csv", verdicts.items())] if verdicts else []
    summary = dmlp("purify", "--features", "e.npy", "--labels", "labels.csv", *words, "--json").json
    rows = read_rows("purified/labels.csv")
    assert [(row["id"], row["given_label"]) for row in rows] == list(zip(ids, names, strict=True))
    for row, of in zip(rows, source, strict=True):
        row.update(source=of, weight=float(row["weight"]), is_held_out=row.get("split") == "test")
        row["is_training"] = not row["is_held_out"] and row["action"] != "drop"
    return SimpleNamespace(rows=rows, verdicts=verdicts, summary=summary)


def by(rows, key):
    found = defaultdict(list)
    for row in rows:
        found[row[key]].append(row)
    return found.values()


def each_row_follows_its_rule(run):
    assert Counter(row["rule"] for row in run.rows) == +Counter(run.summary["rules"])
    for row in run.rows:
        assert row["rule"] in RULE_MEANINGS and 0 <= row["weight"] <= 1
        assert row["is_training"] or row["weight"] == 0
        if row["action"] in ("keep", "relabel"):
            assert (row["label"] == row["given_label"]) == (row["action"] == "keep")
        if row["action"] == "relabel":
            assert float(row["confidence"]) >= 0.5 or not row["given_label"]


def only_a_person_changes_a_held_out_label_and_no_verdict_is_overruled(run):
    for row in run.rows:
        if row["id"] in run.verdicts and row["rule"] != "leak":
            assert (row["label"], row["action"]) == (run.verdicts[row["id"]], "trusted")
        elif row["is_held_out"]:
            assert row["label"] == row["given_label"]


def no_rule_is_bypassed_by_a_copy(run):
    one_class = [set(pair) for pair in run.summary["indistinct_classes"]]
    for copies in by(run.rows, "source"):
        training, is_verified = (
            [row for row in copies if row["is_training"]],
            any(row["id"] in run.verdicts for row in copies),
        )
        assert not (training and any(row["is_held_out"] for row in copies))
        assert len({row["group"] for row in copies}) == 1 and (len(copies) == 1 or copies[0]["group"])
        assert len({row["label"] for row in training if row["action"] == "relabel"}) <= 1
        assert all(sum(row["weight"] > 0 for row in same) <= 1 for same in by(training, "label"))
        assert is_verified or all({row["label"], row["given_label"]} not in one_class for row in training)


def a_class_that_keeps_its_rows_keeps_its_weight(run):
    kept = [row for row in run.rows if row["is_training"] and row["label"] == row["given_label"]]
    for own in by([row for row in kept if row["rule"] not in ("outlier", "placeholder")], "label"):
        pictures = {row["source"] for row in own}
        assert sum(
            row["weight"] for row in run.rows if row["source"] in pictures and row["label"] == own[0]["label"]
        ) >= 0.9 * len(pictures)


def rows_of_one_patient_are_one_group(run):
    for own in by(run.rows, "patient_id") if "patient_id" in run.rows[0] else ():
        assert len({row["group"] for row in own}) == 1 and (len(own) == 1 or own[0]["group"])


def training_reads_the_stored_weights(run):
    stored = read_purified(Path("purified"))
    data = TrainingSet.of(stored, Path("purified"), Classes.extending(run.summary["classes"], []), False)
    expected = {at: row["weight"] for at, row in enumerate(run.rows) if row["weight"]}
    assert dict(zip(data.rows.tolist(), data.supervision.weights.tolist(), strict=True)) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(24))
def test_the_final_table(seed):
    run = draw(seed)
    each_row_follows_its_rule(run)
    only_a_person_changes_a_held_out_label_and_no_verdict_is_overruled(run)
    no_rule_is_bypassed_by_a_copy(run)
    a_class_that_keeps_its_rows_keeps_its_weight(run)
    rows_of_one_patient_are_one_group(run)
    training_reads_the_stored_weights(run)
