from pathlib import Path

from tests.helpers import dmlp, read_rows


def test_the_demo_prints_the_accuracy_of_the_files_it_leaves():
    output = dmlp("demo").ok().stdout
    truth = {row["id"]: row["label"] for row in read_rows("dmlp-demo/truth.csv")}
    rows = [row for row in read_rows("dmlp-demo/purified/labels.csv") if row["action"] != "trusted"]
    before, after = (sum(row[key] == truth[row["id"]] for row in rows) / len(rows) for key in ("given_label", "label"))
    assert 0.55 < before < 0.65
    assert after > 0.9
    assert f"{before:.1%} before, {after:.1%} after" in output
    assert {path.name for path in Path("dmlp-demo/images").iterdir()} == set(truth)


def test_the_demo_keeps_out_of_a_users_images():
    Path("mine/images").mkdir(parents=True)
    dmlp("demo", "--out", "mine").refused("not written by dmlp demo")
    assert list(Path("mine").rglob("*")) == [Path("mine/images")]
