import errno
import os
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from tests.helpers import dmlp, make_embeddings, read_rows, snapshot, write_table
from tests.reviewing import edit_table

TABLE = Path("to_verify.csv")
INPUTS = ("--features", "embeddings.npy", "--labels", "noisy.csv")


@pytest.fixture
def case():
    return make_embeddings(Path(), rows=120)


def select(*args):
    return dmlp("select", *INPUTS, "--json", *args)


def fill_in(case, ids):
    edit_table(TABLE, {name: {"label": case.true[case.ids.index(name)]} for name in ids})


def test_the_first_round_covers_the_classes_and_marks_a_random_share():
    case = make_embeddings(Path(), rows=600, classes=12, width=16, spread=0.3, noise=0.2)
    chosen, rows = select("--count", 40).json, read_rows(TABLE)
    assert [row["id"] for row in rows] == chosen["ids"]
    assert len(set(chosen["ids"])) == 40
    assert {case.true[case.ids.index(name)] for name in select("--count", 80).json["ids"]} == set(case.true)
    assert [row["sampled"] for row in rows] == ["targeted", "random"] * 20
    assert all((row["label"], row["given_label"]) == ("", case.given[case.ids.index(row["id"])]) for row in rows)


def test_only_filled_rows_are_trusted_and_the_next_round_skips_them(case):
    filled = select("--count", 30).json["ids"][:20]
    fill_in(case, filled)
    before = TABLE.read_bytes()
    dmlp("purify", *INPUTS, "--val", TABLE).ok()
    assert {row["id"] for row in read_rows("purified/labels.csv") if row["action"] == "trusted"} == set(filled)
    second = select("--count", 90, "--val", TABLE).json
    assert (second["out"], second["page"]) == ("to_verify-2.csv", "to_verify-2.html")
    assert len(set(second["ids"]) - set(filled)) == 90
    assert TABLE.read_bytes() == before


def test_a_filled_in_table_is_never_overwritten(case):
    fill_in(case, select("--count", 10).json["ids"])
    before = TABLE.read_bytes()
    assert select("--count", 10, "--overwrite").json["out"] == "to_verify-2.csv"
    select("--out", TABLE).refused("has been edited")
    select("--out", TABLE, "--val", TABLE, "--overwrite").refused("is an input")
    assert TABLE.read_bytes() == before


def test_a_count_above_the_rows_takes_all_that_are_left(case):
    chosen = select("--count", 500, "--val", case.clean).json
    assert sorted(chosen["ids"]) == case.ids[case.trusted :]
    assert set(chosen["sampled"]) == {"random"}


@pytest.mark.parametrize("count", [1, 2, 119])
def test_extreme_counts(case, count):
    assert len(set(select("--count", count).json["ids"])) == count


def test_one_copy_stands_for_its_group(case):
    np.save(case.source, np.load(case.source)[np.arange(120) % 30])
    assert sorted(select("--count", 40).json["ids"]) == case.ids[:30]


def test_targeted_rows_hold_far_more_of_the_remaining_errors_than_random_ones():
    case = make_embeddings(Path(), rows=1500, spread=1.2)
    dmlp("purify", *INPUTS).ok()
    wrong = {
        row["id"] for row, true in zip(read_rows("purified/labels.csv"), case.true, strict=True) if row["label"] != true
    }
    chosen = select("--count", 100).json
    targeted = {name for name, how in zip(chosen["ids"], chosen["sampled"], strict=True) if how == "targeted"}
    assert len(targeted & wrong) / len(targeted) > 4 * len(wrong) / 1500


def test_the_empty_table_is_not_the_next_step(case):
    printed = dmlp("select", *INPUTS).ok().stdout
    assert "--val to_verify-verdicts.csv" in printed
    assert "--val to_verify.csv" not in printed


@pytest.mark.parametrize(
    ("ticked", "is_measured"), [("the right ones", False), ("the wrong ones", False), ("the first", True)]
)
def test_random_rows_that_were_passed_over_bias_nothing(ticked, is_measured):
    case = make_embeddings(Path(), rows=1500, noise=0.4)
    ids, is_right = (
        select("--count", 500).json["ids"],
        dict(zip(case.ids, np.equal(case.given, case.true), strict=True)),
    )
    fill_in(case, ids[:300] if is_measured else [name for name in ids if is_right[name] == ("right" in ticked)])
    summary = dmlp("purify", *INPUTS, "--val", TABLE, "--json").json
    assert summary["noise_rate"] == pytest.approx(0.4, abs=0.05)
    drawn = [row["sampled"] for row in read_rows(TABLE)[:300]].count("random")
    assert summary["assessment"]["rows"] == drawn * is_measured and drawn >= 60


def test_unlabelled_rows_can_be_chosen(case):
    write_table(case.noisy, zip(case.ids, case.given[:30] + [""] * 90, strict=True))
    select("--count", 40).ok()
    assert sum(row["given_label"] == "" for row in read_rows(TABLE)) >= 20


def test_with_no_given_labels_the_verified_rows_name_the_classes(case):
    write_table(case.noisy, [(name, "") for name in case.ids])
    select("--count", 10).refused("no labels")
    assert len(set(select("--count", 10, "--val", case.clean).json["ids"]) & set(case.ids[case.trusted :])) == 10


def test_the_seed_decides_the_rows(case):
    first, again, other = (select("--count", 20, "--seed", seed).json["ids"] for seed in (1, 1, 2))
    assert first == again != other
    assert TABLE.read_bytes() == Path("to_verify-2.csv").read_bytes()


@pytest.mark.parametrize(
    ("args", "words"),
    [(("--count", 0), "from 1 to"), (("--out", "a.xlsx"), ".csv"), (("--val", "truth.csv"), "already verified")],
)
def test_mistakes(case, args, words):
    select(*args).refused(words)
    assert not TABLE.exists()


def test_too_wide_features_are_refused(case):
    np.save(case.source, np.ones((120, 16_385), np.float16))
    select().refused("16,385 columns", "16,384")


def test_a_full_disk_leaves_the_earlier_round_whole(case):
    select("--count", 10).ok()
    before = snapshot(Path())
    with patch.object(os, "fsync", side_effect=[None, OSError(errno.ENOSPC, "No space left on device")]):
        select("--count", 20, "--out", TABLE).refused("No space left")
    assert snapshot(Path()) == before


def test_names_are_neither_markup_nor_control_codes_on_the_terminal(case):
    names = {"class0": "[bold]a[/bold]", "class1": "[/oops] :smile:", "class2": "b\x1b[2J\x07c"}
    write_table(case.noisy, zip(case.ids, map(names.get, case.given), strict=True))
    printed = dmlp("purify", *INPUTS).ok().stdout
    assert all(text in printed for text in ("[bold]a[/bold]", "[/oops] :smile:", r"b\x1b[2J\x07c"))
    assert not set(printed) & {"\x1b", "\x07"}
    assert {row["label"] for row in read_rows("purified/labels.csv")} == set(names.values())
    write_table("wrong.csv", [("[red]\x1b[2J", names["class0"])])
    assert "\x1b" not in select("--val", "wrong.csv").refused("[red]").stderr
