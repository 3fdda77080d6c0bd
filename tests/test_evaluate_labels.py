import json
import shutil
from pathlib import Path

import pytest

from dmlp_cli.data.stored.edits import Written
from dmlp_cli.data.stored.purified import COLUMNS
from tests.helpers import dmlp, make_embeddings, write_table

# id, label, given label, flagged, action. The true label is always cat.
ROWS = [
    ("trusted", "cat", "dog", "true", "trusted"),
    ("skipped", "dog", "dog", "false", "skipped"),
    ("kept", "cat", "cat", "false", "keep"),
    ("fixed", "cat", "dog", "true", "relabel"),
    ("fixed too", "cat", "dog", "true", "relabel"),
    ("broken", "dog", "cat", "true", "relabel"),
    ("missed", "dog", "dog", "false", "keep"),
    ("missed too", "dog", "dog", "false", "keep"),
]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluate")
    case = make_embeddings(folder)
    dmlp("purify", "--features", case.source, "--labels", case.noisy, "--val", case.clean, "--out", folder / "out").ok()
    return folder / "out"


@pytest.fixture(autouse=True)
def purified(made, in_empty_folder):
    shutil.copytree(made, "purified")
    rows = [(*row[:3], 0.5, 0.5, *row[3:], "", Written(row[4], row[1])) for row in ROWS]
    write_table("purified/labels.csv", rows, (*COLUMNS, "image_digest", "as_written"))


def evaluate(truth, *args):
    return dmlp("evaluate", "--purified", "purified", "--labels", write_table("truth.csv", truth), *args)


def test_scores_leave_out_trusted_and_skipped_rows():
    truth = [(row[0], "Cat") for row in reversed(ROWS)]
    assert evaluate(truth, "--json").json == pytest.approx(
        {
            "rows": 6,
            "accuracy_before": 2 / 6,
            "accuracy": 3 / 6,
            "fixed": 2,
            "broken": 1,
            "flag_precision": 2 / 3,
            "flag_recall": 2 / 4,
        }
    )
    assert "33.3% before, 50.0% after" in evaluate(truth).ok().stdout


def test_a_partial_truth():
    result = evaluate([("kept", "cat"), ("fixed", ""), ("ghost", "cat")], "--json")
    assert [result.json[key] for key in ("rows", "accuracy", "flag_precision", "flag_recall")] == [1, 1, None, None]
    assert "1 ids in truth.csv are not in" in result.stderr


def test_truth_that_scores_nothing():
    evaluate([("trusted", "cat")]).refused("not trusted")
    evaluate([("kept", "0")]).refused("share no class")


def test_damaged_newer_and_missing_results():
    summary, truth = Path("purified/summary.json"), [("kept", "cat")]
    summary.write_text(json.dumps(json.loads(summary.read_text()) | {"format_version": 99}))
    evaluate(truth).refused("version 99")
    summary.write_text("{")
    evaluate(truth).refused("summary.json is truncated")
    summary.unlink()
    evaluate(truth).refused("Run dmlp purify first")
