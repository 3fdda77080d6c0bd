from pathlib import Path

from tests.helpers import dmlp, read_rows


def test_the_demo_prints_the_accuracy_of_the_files_it_leaves():
    output = dmlp("demo").ok().stdout
    truth = {row["id"]: row["label"] for row in read_rows("dmlp-demo/truth.csv")}
    rows = read_rows("dmlp-demo/purified/labels.csv")
    rows = [row for row in rows if row["id"] in truth and row["split"] == "train"]
    rows = [row for row in rows if row["action"] not in ("trusted", "drop")]
    before, after = (sum(row[key] == truth[row["id"]] for row in rows) / len(rows) for key in ("given_label", "label"))
    assert 0.6 < before < 0.7
    assert after > 0.9
    assert f"{before:.1%} before, {after:.1%} after" in output


def test_the_demo_finds_what_it_planted_and_can_be_run_again():
    assert dmlp("demo", "--json").json["test_accuracy"] > 0.9
    rows = read_rows("dmlp-demo/purified/labels.csv")
    for kind, reasons in {"copy": {"duplicate", "leak"}, "junk": {"outlier"}, "blank": {"blank"}}.items():
        found = [bool(reasons & set(row["reasons"].split())) for row in rows if row["id"].startswith(kind)]
        assert sum(found) > len(found) / 2, kind
    assert len(read_rows("dmlp-demo/corrected/noisy.csv")) == sum(row["action"] != "drop" for row in rows)
    assert "east" in dmlp("demo").ok().stdout


def test_the_demo_keeps_out_of_a_users_images():
    Path("mine/images").mkdir(parents=True)
    dmlp("demo", "--out", "mine").refused("not written by dmlp demo")
    assert list(Path("mine").rglob("*")) == [Path("mine/images")]
