from dataclasses import replace

import pytest
import torch

from benchmarks.algorithm1 import algorithm1
from dmlp_cli.errors import DmlpError
from dmlp_cli.purifier import ipc
from dmlp_cli.purifier.paper import Algorithm1, purify_paper
from dmlp_cli.purifier.problem import UNLABELLED, Problem, Trusted
from dmlp_cli.settings import PaperSettings
from dmlp_cli.tensors import CPU
from tests.synthetic import clusters, share

# Neither batch size divides the rows, and the last epochs come after a substitution.
SHORT = PaperSettings(epochs=8, ipc_batch=110, eac_batch=32, period=3)


def fast(problem, settings, seed, dtype):
    algorithm = Algorithm1(problem, settings, CPU, seed, dtype)
    list(algorithm.epochs())
    return algorithm.soft_labels(len(problem.given))


def assert_matches_autograd(problem, settings):
    expected = algorithm1(problem, settings, 3, torch.float64)
    torch.testing.assert_close(fast(problem, settings, 3, torch.float64), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"alpha": 5.0, "ridge": 0.01},
        {"entropy": 0.0},
        {"entropy": 0.3, "substitution_rate": 0.4, "period": 1},
        {"ipc_rate": 0.2, "eac_rate": 0.05, "period": 100},
        {"ipc_batch": 7000, "eac_batch": 500},
    ],
    ids=str,
)
def test_closed_forms_match_autograd(changes):
    assert_matches_autograd(clusters(rows=300).problem(40), replace(SHORT, **changes))


def test_matches_autograd_with_blank_labels_outside_examples_and_more_columns_than_rows():
    data = clusters(rows=200, width=128)
    data.given[::7] = UNLABELLED
    assert_matches_autograd(data.split_off(30)[1], SHORT)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_lower_precision_gives_the_same_labels(dtype):
    problem, settings = clusters().problem(), PaperSettings(epochs=20, period=10, eac_batch=100)
    exact = fast(problem, settings, 0, torch.float64)
    assert share(fast(problem, settings, 0, dtype).argmax(1) == exact.argmax(1)) > 0.99


def test_ridge_inverse_of_a_singular_gram_matrix():
    features = clusters(rows=10, width=16).features.double()
    gram, identity = features.T @ features, torch.eye(16, dtype=torch.float64)
    torch.testing.assert_close(ipc.ridge_inverse(gram, 1e-3) @ (gram + 1e-3 * identity), identity)


@pytest.mark.parametrize("scale", [1.0, 1e-20, 1e20])
def test_repairs_labels_and_returns_a_classifier_for_raw_features(scale):
    data = clusters(noise=0.5)
    data = replace(data, features=data.features * scale)
    posterior = purify_paper(data.problem(), PaperSettings(epochs=40, eac_batch=200), CPU)
    assert share((posterior.top_classes[:, 0] == data.truth)[100:]) > 0.97
    assert share((data.features @ posterior.weight.T + posterior.bias).argmax(1) == data.truth) > 0.97


def test_a_tiny_ridge_penalty_with_more_columns_than_rows():
    problem = clusters(rows=60, width=128).problem(20)
    assert purify_paper(problem, replace(SHORT, ridge=1e-9), CPU).top_probabilities.isfinite().all()


def test_every_row_trusted():
    assert purify_paper(clusters(rows=20).problem(20), SHORT, CPU).top_probabilities.isfinite().all()


def test_needs_trusted_labels():
    with pytest.raises(DmlpError, match="--val"):
        purify_paper(clusters().problem(0), SHORT, CPU)


def test_positive_features_do_not_collapse_to_one_class():
    generator = torch.Generator().manual_seed(0)
    truth = torch.arange(6000) % 5
    features = 3 + torch.randn(5, 32, generator=generator)[truth] * 0.5 + torch.randn(6000, 32, generator=generator)
    given = torch.where(
        torch.rand(6000, generator=generator) < 0.85, torch.randint(5, (6000,), generator=generator), truth
    )
    problem = Problem(features, given, 5, Trusted.sampled_from(features, torch.arange(200), truth[:200]))
    labels = purify_paper(problem, PaperSettings(), torch.device("cpu")).top_classes[:, 0]
    assert (labels == truth)[200:].float().mean() > 0.8
