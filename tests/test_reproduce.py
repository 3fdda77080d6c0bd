"""The reproduction command, at its tiny budget."""

import json
from pathlib import Path
from statistics import mean, stdev
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from benchmarks.reproduce import datasets, recipes
from benchmarks.reproduce.__main__ import main
from benchmarks.reproduce.labels import Noise
from dmlp_cli.pipeline import purify
from tests.helpers import COLOURS, make_images, read_rows
from tests.training import metrics


def reproduce(capsys, *arguments):
    """The printed text, and its table rows by their first two cells."""
    main([*map(str, arguments), "--budget", "tiny", "--device", "cpu", "--out", "out"])
    text = capsys.readouterr().out
    rows = [line.strip("| ").split(" | ") for line in text.splitlines() if line.startswith("|")]
    return text, {tuple(row[:2]): row[2:] for row in rows}


def write_times(folder="out"):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*") if path.is_file()}


def make_class_folders():
    Path("data").mkdir()
    for seed, (split, rows) in enumerate({"train": 90, "test": 30}.items()):
        make_images(split, rows=rows, noise=0, seed=seed, class_folders=True).source.rename(f"data/{split}")


def test_cifar_as_folders(capsys):
    make_class_folders()
    command = ["cifar10", "data", "--noise", "sym50", "--train-epochs", 3, "--seeds", 0]
    reproduce(capsys, *command)
    first_seed = write_times()
    text, rows = reproduce(capsys, *command, 1)
    assert first_seed.items() < (both_seeds := write_times()).items()
    assert reproduce(capsys, *command, 1)[0] == text
    assert write_times() == both_seeds

    def summary(shares):
        return f"{mean(100 * share for share in shares):.2f} ± {stdev(100 * share for share in shares):.2f}"

    cases = [Path(f"out/cifar10/tiny-pretrain2/sym50-seed{seed}") for seed in (0, 1)]
    for method, folder, figures in (
        ("DMLP-Naive", "naive-3", ["94.2", "94.0"]),
        ("DMLP-DivideMix", "dividemix-3", ["95.8", "95.6"]),
        ("DivideMix, no purifier", "dividemix-given-3", ["91.2", "81.3"]),
    ):
        curves = [[epoch["monitor_accuracy"] for epoch in metrics(case / folder)] for case in cases]
        best, last = [max(curve) for curve in curves], [curve[2] for curve in curves]
        assert rows[method, "sym50"] == [summary(best), summary(last), *figures]
        training = json.loads((cases[0] / folder / "config.json").read_text())["dmlp"]["training"]
        assert training["given_labels"] == ("no purifier" in method)
    best, last, *figures = rows["DMLP-EAC", "sym50"]
    assert (best, figures) == ("-", ["91.0", "90.7"])
    assert float(last.split()[0]) > 80
    given, purified = (float(cell.split()[0]) for cell in rows["sym50", "2"])
    assert 55 < given < 80 < purified
    assert read_rows(cases[0] / "noisy.csv") != read_rows(cases[1] / "noisy.csv")
    for words in ("Budget: tiny", "simclr 2, naive 3, DivideMix 3", "Hardware: ", "not comparable"):
        assert words in text


def test_clothing1m_trusts_only_its_validation_keys(capsys, monkeypatch):
    case = make_images("data", rows=120)
    keys = [f"images/{name}" for name in case.ids]
    train, val, test, clean_train = keys[:72], keys[72:87], keys[87:111], keys[111:]
    # Even a test key that strays into the other lists must stay out of them.
    for name, listed in {"noisy_train": train + test[:1], "clean_val": val + test[:1], "clean_test": test}.items():
        Path(f"data/{name}_key_list.txt").write_text("\n".join(listed) + "\n")
    for name, labels, listed in (("noisy", case.given, keys), ("clean", case.true, val + test + clean_train)):
        pairs = [f"{key} {list(COLOURS).index(labels[keys.index(key)])}\n" for key in listed]
        Path(f"data/{name}_label_kv.txt").write_text("".join(pairs))
    jobs, solve = [], purify.solve
    monkeypatch.setattr(purify, "solve", lambda job, *rest: jobs.append(job) or solve(job, *rest))

    text, rows = reproduce(capsys, "clothing1m", "data")
    assert [
        name.partition("/")[2] for name in sorted(jobs[0].inputs.data.listing.ids, key=lambda name: name[2:])
    ] == train
    assert jobs[0].problem.trusted.labels.tolist() == [0] * 5 + [1] * 5 + [2] * 5
    for split, expected in {"train": train, "val": val, "test": test}.items():
        linked = Path("out/clothing1m/images", split).rglob("*.png")
        assert sorted(f"images/{path.resolve().name}" for path in linked) == expected
    assert float(rows["DMLP-EAC", "natural"][1]) > 80
    assert rows["DMLP-DivideMix", "natural"][2:] == ["78.23", "-"]
    assert rows["DivideMix, no purifier", "natural"][2:] == ["-", "-"]
    assert "moco 2" in text

    before = write_times()
    assert reproduce(capsys, "clothing1m", "data")[0] == text
    assert (write_times(), len(jobs)) == (before, 1)


def test_a_torchvision_root_is_written_out_once_without_loss(monkeypatch):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), dtype=np.uint8)
    split = SimpleNamespace(data=pixels, targets=[1, 0, 1], classes=["cat", "dog"])
    monkeypatch.setitem(datasets.CIFAR, "cifar10", lambda root, train: split)
    data = datasets.prepare("cifar10", Path("root"), Path("out"))
    assert data.files == ["cat/00001.png", "dog/00000.png", "dog/00002.png"]
    assert np.array_equal(Image.open(data.test / "cat/00001.png"), pixels[1])
    before = write_times()
    assert datasets.prepare("cifar10", Path("root"), Path("out")) == data
    assert write_times() == before


@pytest.mark.parametrize(
    ("dataset", "noise", "expected"),
    [
        ("cifar10", "sym20", (0, 0.5, 10, False)),
        ("cifar10", "sym90", (50, 0.6, 10, False)),
        ("cifar10", "asym40", (0, 0.5, 10, True)),
        ("cifar100", "sym50", (150, 0.5, 30, False)),
    ],
)
def test_the_paper_budget_has_the_published_dividemix_settings(dataset, noise, expected):
    options = recipes.dividemix_options(dataset, "paper", Noise.parse(noise))
    settings = recipes.choose(dataset, "paper").dividemix
    warm_up = round(options["warm_up_share"] * settings.epochs)
    assert (options["lambda_u"], options["clean_threshold"], warm_up, options["confidence_penalty"]) == expected
    assert (options["sure_share"], settings.optimizer, settings.learning_rate, settings.schedule) == (
        0,
        "sgd",
        0.02,
        "step",
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["cifar10", "data", "--noise", "sym101"], "symN or asymN"),
        (["cifar10", "data", "--noise", "asym40"], "the data has 3"),
        (["cifar100", "empty"], "cifar-100-python"),
        (["clothing1m", "data"], "no clean_label_kv.txt"),
    ],
)
def test_bad_input_is_refused_before_any_work(capsys, arguments, words):
    make_class_folders()
    with pytest.raises(SystemExit, match=words):
        reproduce(capsys, *arguments)
    assert not write_times()
