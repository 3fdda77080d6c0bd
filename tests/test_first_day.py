"""The default purifier on a user's first day: few rows, and no, few or biased trusted labels."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits

from dmlp_cli import purify_arrays
from dmlp_cli.cleaning.decision import KEEP, RELABEL
from dmlp_cli.purifier.auto.rate import ERRORS, Rate
from dmlp_cli.purifier.constants import Constants
from tests.helpers import dmlp, make_embeddings, read_rows, write_table
from tests.synthetic import Clusters, clusters, purified, share

DIGITS = load_digits()


def run(data, trusted=()):
    return purify_arrays(data.features, data.given, {int(row): int(data.truth[row]) for row in trusted})


def right(result, data):
    return share(torch.tensor(list(map(int, result.labels))) == data.truth)


@pytest.mark.parametrize(("noise", "floor"), [(0, 0.995), (0.1, 0.97), (0.4, 0.92)])
def test_a_few_hundred_real_images_with_nothing_verified(noise, floor):
    random, truth = np.random.default_rng(0), DIGITS.target[:400]
    labels = (truth + random.integers(1, 10, 400) * (random.random(400) < noise)) % 10
    result, rate = purify_arrays(DIGITS.data[:400], labels), (labels != truth).mean()
    assert (np.array(result.labels, int) == truth).mean() >= floor
    assert result.summary["noise_rate"] == pytest.approx(rate, abs=0.04)
    assert result.summary["noise_range"][0] - 0.001 <= rate <= result.summary["noise_range"][1]


@pytest.mark.parametrize(("kind", "noise"), [("corrections", 0.08), ("confirmations", 0.4), ("confirmations", 0.05)])
def test_one_kind_of_verdict_teaches_no_noise_rate(kind, noise):
    data = clusters(rows=3000, noise=noise, distance=5)
    result = run(data, ((data.given == data.truth) == (kind == "confirmations")).nonzero()[:200, 0])
    assessment = result.summary["assessment"]
    assert (
        assessment["verdict"] == "unverified" and "no fair sample" in assessment["reason"] and not assessment["before"]
    )
    assert result.summary["noise_rate"] == pytest.approx(noise, abs=0.03)
    assert right(result, data) > right(run(data), data) - 0.01


def test_a_table_that_leans_to_corrections_is_noticed():
    data = clusters(rows=3000, noise=0.05, distance=4)
    result = run(data, torch.cat([(data.given != data.truth).nonzero()[:100, 0], torch.arange(100)]).unique())
    assert "more doubtful" in result.summary["assessment"]["reason"] and result.summary["noise_rate"] < 0.08


def test_confirmations_of_clean_labels_are_a_fair_sample():
    assert run(clusters(noise=0), range(200)).summary["assessment"]["before"]["value"] == 1


@pytest.mark.parametrize("swapped", [False, True])
def test_targeted_rows_teach_classes_and_no_noise_rate(swapped):
    data = clusters(rows=3000, noise=0.05, distance=5)
    data = replace(data, given=torch.tensor([1, 0, 2, 3, 4])[data.given]) if swapped else data
    problem = data.problem(torch.cat([(data.given != data.truth).nonzero()[:80, 0], torch.arange(70)]).unique())
    problem.trusted.is_random.fill_(False)
    assert purified(problem).accuracy(data.truth) > 0.97


@pytest.mark.parametrize("frames", [3, 40])
def test_near_copies_with_one_label_are_one_piece_of_evidence(frames):
    data = clusters(rows=300, width=64, distance=8)
    features = data.features.repeat_interleave(frames, 0)
    features += 0.05 * torch.randn(features.shape, generator=torch.Generator().manual_seed(0))
    film = Clusters(features, *(labels.repeat_interleave(frames) for labels in (data.given, data.truth)), 5)
    assert right(run(film), film) > 0.97


def test_rows_of_a_rare_class_go_to_review_rather_than_away():
    data = clusters(sizes=[2000, 2000, 40], noise=0.02, distance=4)
    outcome = purified(data.problem(100))
    action, named_rare = outcome.decisions.action, data.given == 2
    assert not (action[named_rare & (data.truth == 2)] == RELABEL).any()
    assert share(action[named_rare & (data.truth != 2)] == KEEP) < 0.35


def test_a_broad_class_is_not_full_of_outliers():
    data = clusters(sizes=[900, 900, 150, 150, 150, 150], width=64, noise=0, distance=8)
    labels = (data.truth == 1).long()
    assert share(purified(Clusters(data.features, labels, labels, 2).problem(0)).decisions.action == KEEP) > 0.99


@pytest.mark.parametrize(("name", "every"), [("Not sure", 50), ("-1", 50), ("misc", 2), ("misc", 8)])
def test_a_placeholder_is_named_and_receives_no_row(tmp_path, name, every):
    case = make_embeddings(tmp_path, rows=600, classes=3, noise=0.1)
    marked = np.random.default_rng(0).random(600) < 1 / every
    write_table("noisy.csv", zip(case.ids, np.where(marked, name, case.given), strict=True))
    command = ("purify", "--features", case.source, "--labels", "noisy.csv", "--json")
    result, rows = dmlp(*command), read_rows("purified/labels.csv")
    assert result.json["placeholders"] == [name] and f"--unlabelled {name!r}" in result.stderr
    assert [row["label"] == name and row["action"] == "review" for row in rows] == marked.tolist()
    assert case.accuracy([row["predicted_label"] for row in rows]) > 0.95

    assert name not in dmlp(*command, "--unlabelled", name.upper()).json["classes"]
    assert case.accuracy([row["label"] for row in read_rows("purified/labels.csv")]) > 0.95
    assert dmlp(*command, "--new-class", name).json["placeholders"] == []


def test_minus_one_is_a_class_among_signs():
    data = clusters(classes=3, noise=0.1)
    assert purify_arrays(data.features, data.given - 1).summary["placeholders"] == []


def test_the_summary_gives_a_range_and_names_a_class_that_shrank(tmp_path):
    case = make_embeddings(tmp_path, rows=600, classes=6, width=16, noise=0)
    write_table(
        "noisy.csv", [(name, "class0" if row % 5 == 0 else case.true[row]) for row, name in enumerate(case.ids)]
    )
    output = dmlp("purify", "--features", case.source, "--labels", "noisy.csv").ok().stdout
    assert "'class0': 200 rows, now 10" in output and "% to " in output.partition("noise rate")[2].splitlines()[0]


@given(
    st.lists(st.booleans(), max_size=60), st.floats(0, 5), st.integers(2, 1000), st.lists(st.booleans(), max_size=30)
)
def test_any_curve_gives_an_ordered_range(differs, tilt, classes, mistakes):
    rate = Rate.of_curve(torch.tensor(differs), (tilt * ERRORS).softmax(0), classes, Constants()).given(
        torch.tensor(mistakes)
    )
    assert float(rate.chances.sum()) == pytest.approx(1)
    for each in (rate, rate.widened(tilt / 5, Constants())):
        assert 0 < each.interval[0] <= each.interval[1] < 1
    assert 0 < rate.to_act_on() < 1


def with_copies(data, labels):
    """The first rows again, under these labels."""
    count = len(labels)
    columns = (data.features, data.features[:count]), (data.given, labels), (data.truth, data.truth[:count])
    return Clusters(*map(torch.cat, columns), data.classes)


def test_a_few_disputed_copies_leave_unequal_classes_as_they_are():
    data = clusters(sizes=[1200, 400, 200, 100, 100], noise=0.2, distance=4.0)
    doubled = with_copies(data, (data.given[:12] + 1) % data.classes)
    assert right(run(doubled), doubled) >= right(run(data), data) - 0.005


def test_a_copy_with_a_real_label_outweighs_a_placeholder():
    data = clusters(noise=0)
    skipped = replace(data, given=torch.where(torch.arange(1500) < 500, data.classes, data.given))
    labels = run(with_copies(skipped, data.truth[:40])).labels
    assert labels[:40] == labels[1500:] == list(map(str, data.truth[:40].tolist()))


@pytest.mark.parametrize(("trusted", "action"), [(0, "review"), (150, "relabel")])
def test_a_class_shrinks_unasked_only_once_a_person_has_corrected_it(trusted, action):
    data = clusters(classes=5, noise=0.1)
    moved = (data.truth > 0) & (torch.arange(len(data.truth)) % 4 == 0)
    result = run(replace(data, given=data.given.masked_fill(moved, 0)), range(trusted))
    actions = [result.actions[row] for row in moved.nonzero()[trusted:, 0] if result.labels[row] != "0"]
    assert result.summary["shrunk"] == ["0"] and actions.count(action) > 0.9 * len(actions) > 0
