"""Errors as people make them: on hard images, off topic, and with few labels to go by."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from dmlp_cli import purify_arrays
from dmlp_cli.audit.outlier_scores import Outliers, outlier_scores
from dmlp_cli.purifier.assessment import verdicts_to_narrow
from dmlp_cli.purifier.auto.calibration import log_odds_of, quality_at_rate
from tests.helpers import dmlp, make_embeddings, read_rows, write_table
from tests.synthetic import clusters, share


@pytest.fixture(scope="module")
def hard():
    """Wrong labels only on the harder half of the rows, and to the nearest other class."""
    data = clusters(rows=2000, noise=0, distance=3.5)
    centres = torch.stack([data.features[data.truth == label].mean(0) for label in range(data.classes)])
    distances = torch.cdist(data.features, centres)
    own, rival = distances[torch.arange(2000), data.truth], distances.scatter(1, data.truth[:, None], 99).min(1)
    is_wrong = (rival.values - own < (rival.values - own).median()) & (torch.arange(2000) % 4 == 0)
    data = replace(data, given=torch.where(is_wrong, rival.indices, data.truth))
    return data, is_wrong, purify_arrays(data.features, data.given)


def test_errors_on_hard_rows_are_flagged_and_lie_inside_the_range(hard):
    _, is_wrong, result = hard
    low, high = result.summary["noise_range"]
    assert low <= share(is_wrong) <= high and result.summary["spot_checks"]["to_narrow"] >= 20
    assert share(result.is_label_issue[is_wrong]) > 0.35 and share(result.is_label_issue[~is_wrong]) < 0.05
    assert roc_auc_score(is_wrong, -result.label_quality) > 0.88


def test_as_many_random_verdicts_as_it_asks_for_narrow_the_range(hard):
    data, is_wrong, result = hard
    drawn = np.random.default_rng(0).permutation(2000)[: result.summary["spot_checks"]["to_narrow"]]
    after = purify_arrays(data.features, data.given, {int(row): int(data.truth[row]) for row in drawn}).summary
    assert np.ptp(after["noise_range"]) < 0.75 * np.ptp(result.summary["noise_range"])


@pytest.mark.parametrize("noise", [0.03, 0.3])
def test_changes_are_about_as_right_as_their_confidence_says(noise):
    data = clusters(rows=4000, noise=noise, distance=4)
    result = purify_arrays(data.features, data.given)
    changed = torch.tensor([action == "relabel" for action in result.actions])
    right = share((torch.tensor(list(map(int, result.labels))) == data.truth)[changed])
    assert changed.sum() > 0.25 * noise * 4000 and right > max(0.88, float(result.confidence[changed].mean()) - 0.04)


@pytest.mark.parametrize("most", [5, 30])
def test_a_few_labels_a_class_fill_the_blanks_as_well_as_logistic_regression(most):
    random, (features, truth) = np.random.default_rng(most), load_digits(return_X_y=True)
    known = np.concatenate([np.flatnonzero(truth == label)[: random.integers(4, most + 1)] for label in range(10)])
    labels = np.full(len(truth), None)
    labels[known] = truth[known]
    peer = LogisticRegression(class_weight="balanced", max_iter=500).fit(features[known] / 16, truth[known])
    assert np.mean(np.array(purify_arrays(features, labels).labels, int) == truth) > peer.score(features / 16, truth)


def test_off_topic_rows_rank_first_and_ordinary_ones_keep_their_weight():
    data = clusters(rows=1500, width=64, noise=0, distance=16)
    data.features[:15] = 2 * torch.randn(15, 64, generator=torch.Generator().manual_seed(1))
    result = purify_arrays(data.features, data.given)
    assert set(result.outlier_score.topk(15).indices.tolist()) == set(range(15))
    assert result.label_quality[:15].max() < result.label_quality[15:].quantile(0.01)
    assert (result.weights[15:] == 1).all() and all(result.reasons[:15])


def test_one_slip_in_a_spot_check_makes_no_plain_label_suspect():
    data = clusters(rows=500, noise=0, distance=8)
    result = purify_arrays(data.features, data.given, {0: (int(data.truth[0]) + 1) % 5})
    assert result.summary["suspect"] <= 3 and result.predicted_labels[1:] == result.given_labels[1:]


def test_a_class_that_the_features_cannot_see_releases_no_change_elsewhere():
    data = clusters(rows=3000, noise=0, distance=4.5)
    labels = data.given.masked_fill((data.truth == 0) & (torch.arange(3000) % 5 == 0), 5)
    assert purify_arrays(data.features, labels).summary["changed"] == 0


def test_select_delivers_the_spot_checks_that_the_summary_asks_for():
    case = make_embeddings(Path(), rows=1000, spread=2.5, noise=0.1)
    inputs = ("--features", case.source, "--labels", case.noisy)
    wanted = dmlp("purify", *inputs, "--json").json["spot_checks"]["to_narrow"]
    assert dmlp("select", *inputs, "--json").json["sampled"].count("random") >= wanted > 20


def test_spot_checks_count_beside_a_table_of_corrections():
    case = make_embeddings(Path(), rows=1500, noise=0.1)
    rows = list(zip(case.ids, case.true, case.given, strict=True))
    write_table("fixes.csv", [(name, true) for name, true, given in rows[100:] if true != given])
    write_table("spots.csv", [(name, true, "random") for name, true, _ in rows[:60]], ("id", "label", "sampled"))
    command = ("purify", "--features", case.source, "--labels", case.noisy, "--val", "fixes.csv", "--val", "spots.csv")
    assert dmlp(*command, "--json").json["assessment"]["rows"] == 60
    assert len({row["label_quality"] for row in read_rows("purified/labels.csv")}) > 100


@given(st.integers(0, 99), st.floats(0.001, 0.9), st.floats(0.1, 5))
def test_label_quality_keeps_its_order_and_meets_the_rate(seed, rate, spread):
    log_odds = (spread * torch.randn(500, generator=torch.Generator().manual_seed(seed))).sort().values
    quality = quality_at_rate(log_odds[:, None] + torch.tensor([1, -1]), torch.ones(500, dtype=torch.bool), rate)
    most = float((1 - log_odds).sigmoid().mean())
    assert (quality.diff() >= 0).all() and float(1 - quality.mean()) == pytest.approx(min(rate, most), abs=2e-3)


@given(st.integers(0, 99), st.integers(2, 9))
def test_log_odds_are_those_of_the_softmax(seed, classes):
    logits, chosen = torch.randn(6, classes, generator=torch.Generator().manual_seed(seed)), torch.arange(6) % classes
    torch.testing.assert_close(log_odds_of(logits, chosen).sigmoid(), logits.softmax(1)[range(6), chosen])


@given(st.floats(0, 1), st.floats(0, 1), st.integers(0, 500))
def test_more_verdicts_leave_fewer_to_give(first, second, sampled):
    low, high = sorted((first, second))
    assert 0 <= verdicts_to_narrow(low, high, sampled + 10) <= verdicts_to_narrow(low, high, sampled) <= 390


@given(st.integers(0, 99), st.integers(2, 40), st.integers(1, 6), st.sampled_from([1e-20, 1, 1e20]))
def test_outlier_scores_are_finite_and_ignore_the_scale(seed, rows, classes, scale):
    generator = torch.Generator().manual_seed(seed)
    features, labels = torch.randn(rows, 8, generator=generator), torch.randint(classes, (rows,), generator=generator)
    everything, groups = torch.ones(rows, dtype=torch.bool), torch.arange(rows) // 2
    scores = outlier_scores(features * scale, labels, everything, groups)
    found = Outliers.of(scores, labels, everything)
    assert scores.isfinite().all() and (scores > 0).all() and not (found.is_outlier & found.is_atypical).any()
    torch.testing.assert_close(scores, outlier_scores(features, labels, everything, groups), rtol=0.02, atol=0.01)
