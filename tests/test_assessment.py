from dataclasses import replace

import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeClassifier

from dmlp_cli.cleaning.decision import KEEP, RELABEL
from dmlp_cli.purifier.assessment import Estimate, assess
from dmlp_cli.purifier.auto.loop import purify_auto
from dmlp_cli.purifier.problem import UNLABELLED, Validation
from tests.synthetic import Clusters, clusters, decided, purified, share


def guessing(labels):
    return Validation(labels, torch.ones(len(labels)), labels)


def test_wilson_interval():
    estimate = Estimate.of(torch.arange(100) < 90)
    assert (estimate.value, estimate.low, estimate.high) == pytest.approx((0.9, 0.8256, 0.9448), abs=1e-4)


def test_a_gain_is_verified_and_the_intervals_cover_the_truth():
    data = clusters(rows=4000, noise=0.4, distance=3)
    outcome = purified(data.problem(500))
    assessment = outcome.assessment
    assert (assessment.verdict, assessment.rows) == ("improved", 500)
    assert assessment.before.low < share(data.given == data.truth) < assessment.before.high
    assert assessment.after.low < outcome.accuracy(data.truth) < assessment.after.high


def test_harm_leaves_given_labels_alone_and_still_fills_blank_ones():
    data = clusters(noise=0.1)
    data.given[-50:] = UNLABELLED
    problem = data.problem()
    assessment = assess(problem, guessing((data.truth[:100] + 1) % data.classes))
    assert assessment.verdict == "harmful" and "left alone" in assessment.reason
    assert assessment.after == assessment.before

    decisions = decided(problem, purified(problem).posterior, assessment)
    assert torch.equal(decisions.label[100:-50], data.given[100:-50])
    assert (decisions.action[100:-50] == KEEP).all() and not decisions.is_issue[100:].any()
    assert torch.equal(decisions.label[:100], data.truth[:100])
    assert share(decisions.action[-50:] == RELABEL) > 0.9


def test_too_few_rows_cannot_verify():
    data = clusters(noise=0.7)
    assessment = assess(data.problem(19), guessing(data.truth[:19]))
    assert (assessment.verdict, assessment.after) == ("unverified", None)
    assert "not verified" in assessment.reason and "19 trusted rows" in assessment.reason


def test_no_change_is_neither_gain_nor_harm():
    data = clusters()
    assessment = assess(data.problem(), guessing(data.given[:100]))
    assert assessment.verdict == "unverified" and "fixed 0 labels and broke 0" in assessment.reason


def test_targeted_rows_are_not_scored():
    data = clusters()
    problem = data.problem()
    problem = replace(problem, trusted=replace(problem.trusted, is_random=torch.arange(100) < 60))
    assessment = assess(problem, guessing(torch.where(problem.trusted.is_random, data.truth[:100], 0)))
    assert (assessment.rows, assessment.after.value) == (60, 1.0)


def test_a_sample_unlike_the_data_gives_no_estimate():
    data = clusters(sizes=[2000, 100, 100], noise=0.2)
    problem = data.problem(data.first_of_each_class(50))
    assessment = purified(problem).assessment
    assert (assessment.verdict, assessment.after) == ("unverified", None)
    assert "no fair sample" in assessment.reason


def test_a_fit_that_saw_every_trusted_row_is_not_scored():
    assert assess(clusters().problem(), None).verdict == "unverified"


def test_harm_is_noticed_on_real_data():
    """Predictions would spoil clean digits that are known by eight pixels."""
    digits = load_digits()
    truth, pixels = torch.from_numpy(digits.target), digits.data[:, 20:28]
    problem = Clusters(torch.from_numpy(pixels), truth, truth, 10).problem(60)
    predicted = torch.from_numpy(RidgeClassifier().fit(pixels[60:], truth[60:]).predict(pixels))
    posterior, assessment = purify_auto(problem), assess(problem, guessing(predicted[:60]))
    posterior.top_classes[:, 0] = predicted
    assert assessment.verdict == "harmful" and share(predicted == truth) < 0.8
    assert torch.equal(decided(problem, posterior, assessment).label, truth)
    assert torch.equal(purified(problem).label, truth)
