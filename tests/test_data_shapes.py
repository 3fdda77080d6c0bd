"""The default purifier on the awkward shapes that real data takes."""

from dataclasses import replace

import pytest
import torch

from dmlp_cli import purify_arrays
from dmlp_cli.cleaning.decision import REVIEW
from dmlp_cli.purifier.problem import UNLABELLED
from tests.synthetic import Clusters, clusters, purified, share

with_and_without_trust = pytest.mark.parametrize("trusted", [0, 100])


def test_a_trusted_label_stands_against_all_the_evidence():
    data = clusters(noise=0)
    data.truth[0] = (data.truth[0] + 1) % data.classes
    decisions = purified(data.problem()).decisions
    assert decisions.label[0] == data.truth[0] and decisions.confidence[0] == 1 and decisions.is_issue[0]


def test_a_class_with_no_trusted_row_is_kept():
    data = clusters()
    outcome = purified(data.problem((data.truth != 4).nonzero()[:200, 0]))
    assert share(outcome.label[data.truth == 4] == 4) > 0.9


@with_and_without_trust
def test_classes_of_one_or_two_rows_are_kept(trusted):
    data = clusters(sizes=[500, 500, 2, 1], noise=0)
    rare = data.truth >= 2
    assert torch.equal(purified(data.problem((~rare).nonzero()[:trusted, 0])).label[rare], data.truth[rare])


def test_a_class_that_only_the_trusted_rows_name():
    data = clusters(noise=0)
    given = [f"c{label % 4}" for label in data.truth.tolist()]
    truth = [f"c{label}" for label in data.truth.tolist()]
    result = purify_arrays(data.features, given, dict(enumerate(truth[:150])))
    assert sum(label == true for label, true in zip(result.labels, truth, strict=True)) > 0.97 * len(truth)


@with_and_without_trust
def test_blank_labels_are_filled_and_are_no_class(trusted):
    data = clusters(noise=0.2)
    given = [("", None, label)[min(row % 4, 2)] for row, label in enumerate(data.given.tolist())]
    result = purify_arrays(data.features, given, dict(enumerate(data.truth[:trusted].tolist())))
    assert result.summary["classes"] == list("01234")
    assert share(torch.tensor(list(map(int, result.labels))) == data.truth) > 0.97
    assert not result.is_label_issue[::4].any()


def test_every_given_label_blank():
    data = clusters()
    data.given.fill_(UNLABELLED)
    outcome = purified(data.problem())
    assert outcome.accuracy(data.truth) > 0.97
    assert not outcome.decisions.is_issue.any()


def test_every_row_trusted():
    data = clusters(rows=200)
    assert torch.equal(purified(data.problem(200)).decisions.is_issue, data.given != data.truth)


@with_and_without_trust
def test_two_classes(trusted):
    data = clusters(classes=2)
    assert purified(data.problem(trusted)).accuracy(data.truth) > 0.98


@with_and_without_trust
@pytest.mark.parametrize("noise", [0, 0.1])
def test_400_to_1_imbalance(trusted, noise):
    data = clusters(sizes=[4000, 400, 10], noise=noise, distance=8)
    outcome = purified(data.problem(trusted))
    # At the higher noise, 96% of the rarest label's rows are wrong, and they all wait for a person.
    assert share((outcome.label == data.truth) | (outcome.decisions.action == REVIEW)) > 0.98
    rightly_rare = (data.truth == 2) & (data.given == 2)
    assert share(outcome.label[rightly_rare] == 2) >= 0.6
    assert ((outcome.label == 2) | (outcome.decisions.action == REVIEW))[rightly_rare].all()


def test_rows_sorted_by_class():
    data = clusters(rows=5000)
    order = data.truth.argsort()
    data = Clusters(data.features[order], data.given[order], data.truth[order], data.classes)
    assert purified(data.problem(torch.arange(0, 5000, 50))).accuracy(data.truth) > 0.98


def test_fewer_rows_than_columns():
    data = clusters(rows=200, classes=4, width=384, distance=14)
    assert purified(data.problem(40)).accuracy(data.truth) > 0.97


def test_fewer_rows_than_columns_and_none_trusted_spoils_no_right_label():
    data = clusters(rows=200, classes=4, width=384, distance=14)
    assert share((purified(data.problem(0)).label == data.truth)[data.given == data.truth]) > 0.99


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda x: torch.cat([x, torch.zeros_like(x), torch.full_like(x, 7.3)], 1), id="constant columns"),
        pytest.param(lambda x: x.repeat(1, 4), id="duplicated columns"),
        pytest.param(lambda x: x * 1e-12, id="tiny"),
        pytest.param(lambda x: x * 1e12, id="huge"),
        pytest.param(lambda x: x.double() + 1e9, id="far from zero"),
        pytest.param(lambda x: torch.cat([x, x.flip(0)[:, :1] * 1e9], 1), id="one huge column"),
        pytest.param(lambda x: (x * 5000).half(), id="float16 near its limit"),
        pytest.param(lambda x: x.index_copy(0, torch.tensor([3, 500, 900]), x[:3] * 1e9), id="wild rows"),
        pytest.param(lambda x: x.index_fill(0, torch.tensor([3, 500]), torch.finfo().max), id="sentinel rows"),
    ],
)
def test_awkward_features(change):
    data = clusters()
    assert purified(replace(data, features=change(data.features)).problem()).accuracy(data.truth) > 0.98


@pytest.mark.parametrize(("width", "trusted"), [(1, 100), (2, 100), (2, 0)])
def test_one_or_two_columns(width, trusted):
    data = clusters(classes=3, width=width, distance=0)
    data.features[:, 0] += 6 * data.truth
    assert purified(data.problem(trusted)).accuracy(data.truth) > 0.95


@with_and_without_trust
def test_identical_features_leave_the_labels_alone(trusted):
    data = clusters(noise=0.2)
    outcome = purified(replace(data, features=torch.ones_like(data.features)).problem(trusted))
    assert outcome.accuracy(data.given) > 0.99


def test_duplicate_rows_with_different_labels():
    data = clusters()
    copies = Clusters(data.features.repeat(2, 1), torch.cat([data.given, data.truth]), data.truth.repeat(2), 5)
    outcome = purified(copies.problem())
    assert outcome.accuracy(copies.truth) > 0.98
    assert share(outcome.label[:1500] == outcome.label[1500:]) > 0.98


@pytest.mark.parametrize(("rows", "trusted"), [(2, 0), (2, 1), (2, 2), (3, 1), (4, 3), (7, 2), (10, 1), (10, 3)])
def test_a_handful_of_clean_rows_keep_their_labels(rows, trusted):
    data = clusters(rows=rows, classes=2, noise=0)
    outcome = purified(data.problem(trusted))
    assert torch.equal(outcome.label, data.truth)
    assert "not verified" in outcome.assessment.reason


@pytest.mark.parametrize("seed", range(3))
def test_clean_classes_that_no_plane_parts_are_kept(seed):
    groups = clusters(rows=3000, classes=150, width=32, noise=0, distance=16, seed=seed)
    data = Clusters(groups.features, groups.truth % 5, groups.truth % 5, 5)
    outcome = purified(data.problem(0))
    assert outcome.accuracy(data.truth) > 0.997
    assert outcome.posterior.noise_range[0] < 0.005


def test_no_trusted_rows():
    data = clusters()
    outcome = purified(data.problem(0))
    assert outcome.accuracy(data.truth) > 0.98
    assert "most of each class is right" in outcome.assessment.reason


def test_weak_features_alone_overrule_no_label():
    data = clusters(rows=3000, classes=10, width=64, noise=0, distance=1.5)
    outcome = purified(data.problem(0))
    assert torch.equal(outcome.label, data.given)
    assert share(purified(data.problem(100)).decisions.is_issue) < 0.02  # a random sample ends the doubt
    assert outcome.posterior.noise_range[0] < 0.005 < 0.2 < outcome.posterior.noise_range[1]
