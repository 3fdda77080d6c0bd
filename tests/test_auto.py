from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize

from benchmarks.ablation import SETTINGS
from dmlp_cli.errors import DmlpError
from dmlp_cli.purifier.auto import loop as auto
from dmlp_cli.purifier.auto import memory, shard, stacking
from dmlp_cli.purifier.auto.noise import NoiseModel
from dmlp_cli.purifier.auto.rounds import State
from dmlp_cli.purifier.auto.stacking import fit_weights
from dmlp_cli.purifier.constants import Constants
from dmlp_cli.purifier.neighbours import nearest
from tests.synthetic import clusters, purified, share


@pytest.mark.parametrize("noise", [0.0, 0.2, 0.7])
def test_repairs_uniform_noise_and_flags_the_wrong_labels(noise):
    data = clusters(noise=noise)
    outcome = purified(data.problem())
    assert outcome.accuracy(data.truth) > 0.98
    assert share(outcome.decisions.is_issue == (data.given != data.truth)) > 0.98


def test_trusted_rows_undo_a_swap_of_whole_classes():
    data = clusters(noise=0.1)
    data = replace(data, given=torch.tensor([1, 0, 2, 3, 4])[data.given])
    assert purified(data.problem(150)).accuracy(data.truth) > 0.97


@pytest.mark.parametrize("seed", range(3))
def test_a_few_trusted_rows_undo_a_swap(seed):
    data = clusters(rows=4000, classes=8, noise=0.1, seed=seed)
    data.given[data.given < 2] = 1 - data.given[data.given < 2]
    assert purified(data.problem(80)).accuracy(data.truth) > 0.95


def test_weak_features_do_not_spoil_clean_labels():
    data = clusters(noise=0, distance=2)
    assert purified(data.problem()).accuracy(data.truth) > 0.995


def test_confidence_is_calibrated():
    data = clusters(rows=4000, noise=0.4, distance=3)
    outcome = purified(data.problem(400))
    assert float(outcome.decisions.confidence[400:].mean()) == pytest.approx(outcome.accuracy(data.truth), abs=0.04)


@pytest.mark.parametrize(("noise", "distance", "floor"), [(0.4, 6, 0.97), (0.7, 4, 0.9), (0.1, 2, 0.9), (0, 1, 0.995)])
def test_only_outside_trusted_examples(noise, distance, floor):
    data, problem = clusters(rows=3000, noise=noise, distance=distance).split_off(200)
    assert purified(problem).accuracy(data.truth) >= floor


@pytest.mark.parametrize(("noise", "distance"), [(0, 3), (0.1, 3), (0.3, 6)])
def test_equal_trusted_rows_per_class_on_imbalanced_data(noise, distance):
    data = clusters(sizes=[2400, 400, 100, 60, 60], noise=noise, distance=distance)
    assert purified(data.problem(data.first_of_each_class(30))).accuracy(data.truth) > max(0.99 - noise, 0.93)


def test_cross_validated_predictions_are_at_chance_when_nothing_predicts_the_truth():
    data = clusters(rows=900, classes=3, width=256, noise=2 / 3, distance=0)
    validation = purified(data.problem(600)).posterior.validation
    assert share(validation.labels == data.truth[:600]) < 0.4


def test_the_classifier_works_on_raw_features():
    data = clusters()
    data = replace(data, features=data.features * torch.linspace(5, 10, 16) + 100)
    posterior = purified(data.problem()).posterior
    assert share((data.features @ posterior.weight.T + posterior.bias).argmax(1) == data.truth) > 0.98


@pytest.mark.parametrize("trusted", [0, 150])
def test_several_shards_do_as_well_as_one(monkeypatch, trusted):
    data = clusters(rows=4000, noise=0.4, distance=4)
    whole = purified(data.problem(trusted)).accuracy(data.truth)
    monkeypatch.setattr(shard, "MOST_ROWS", 1300)
    assert shard.shard_count(4000 - trusted, data.classes) > 2
    assert purified(data.problem(trusted)).accuracy(data.truth) > whole - 0.015


def test_float32_and_bfloat16_agree(monkeypatch):
    data, labels = clusters(), []
    for dtype in (torch.float32, torch.bfloat16):
        monkeypatch.setattr(shard, "fast_dtype", lambda device, dtype=dtype: dtype)
        labels.append(purified(data.problem()).label)
    assert share(labels[0] == data.truth) > 0.98
    assert share(labels[0] == labels[1]) > 0.99


@pytest.mark.parametrize("part", SETTINGS)
def test_runs_with_any_one_part_off(part):
    data, progress = clusters(), []
    posterior = auto.purify_auto(data.problem(), constants=SETTINGS[part], on_progress=progress.append)
    assert share(posterior.top_classes[:, 0] == data.truth) > 0.9
    assert progress == sorted(progress) and progress[-1] == 1


def test_a_job_that_cannot_fit_is_refused_before_any_row_is_read(monkeypatch):
    class Unread:
        shape = (1500, 4096)

    monkeypatch.setattr(memory, "free_memory", lambda device: 10**8)
    with pytest.raises(DmlpError, match=r"1,500 rows of width 4,096 in 5 classes need about .* of CPU memory"):
        auto.purify_auto(replace(clusters().problem(), features=Unread()))


def test_only_the_seed_decides_the_result():
    problem = clusters(distance=3).problem()
    first = purified(problem, seed=1).decisions
    torch.rand(1)
    again, other = purified(problem, seed=1).decisions, purified(problem, seed=2).decisions
    assert torch.equal(first.label, again.label) and torch.equal(first.confidence, again.confidence)
    assert not torch.equal(first.confidence, other.confidence)


@pytest.mark.parametrize(("rows", "recall"), [(300, 0.999), (4000, 0.9)])
def test_neighbour_recall(rows, recall):
    points = normalize(clusters(rows=rows, classes=10).features)
    exact = (points @ points.T).fill_diagonal_(-1).topk(5).indices
    assert share((nearest(points, 5).rows[:, :, None] == exact[:, None]).any(1)) > recall


def test_a_row_is_not_its_own_neighbour_among_duplicates():
    points = normalize(clusters(rows=40).features).repeat(30, 1)
    found = nearest(points, 5).rows
    assert (found != torch.arange(len(points))[:, None]).all()
    assert (found % 40 == torch.arange(len(points))[:, None] % 40).all()


def test_trusted_rows_that_come_class_by_class_all_count(monkeypatch):
    data, seen, draw = clusters(rows=3000, classes=10), [], stacking.Sample.draw
    monkeypatch.setattr(stacking, "MOST_CELLS", 1)
    monkeypatch.setattr(stacking.Sample, "draw", lambda *inputs: seen.append(drawn := draw(*inputs)) or drawn)
    purified(data.problem(data.first_of_each_class(100)))
    for truth in (drawn.truth[drawn.truth >= 0] for drawn in seen):
        assert len(truth) >= 250 and len(truth.unique()) == 10


def test_many_classes_at_high_noise_need_ipc():
    data = clusters(rows=3000, classes=40, width=64, noise=0.975, distance=7)
    data, problem = data.split_off(300)
    found = (auto.purify_auto(problem, constants=each) for each in (Constants(), Constants(ipc_spread=0)))
    with_ipc, without = (share(posterior.top_classes[:, 0] == data.truth) for posterior in found)
    assert with_ipc > 0.95 and without < 0.85


@pytest.mark.parametrize("group_size", [1, 3])
@pytest.mark.parametrize("seed", range(3))
def test_no_scorer_sees_the_label_of_a_row_or_of_its_group(monkeypatch, seed, group_size):
    """In the first round, the scores of a row are the same whatever labels its group was given."""
    data, scores, groups = clusters(rows=120, width=64, seed=seed), [], torch.arange(120) // group_size
    data.features[:] += 2 * torch.randn(120, 64, generator=torch.Generator().manual_seed(seed))[groups]

    def record(state, _):
        batches = list(state.shard.batches_at((state.shard.rows == 7).nonzero()[:, 0]))
        scores.append(torch.stack([torch.cat(list(map(scorer, batches))) for scorer in state.scorers]))
        raise StopIteration

    monkeypatch.setattr(shard, "fast_dtype", lambda device: torch.float32)
    monkeypatch.setattr(State, "stack", record)
    for shift in (0, 1):
        with pytest.raises(StopIteration):
            auto.purify_auto(
                replace(data.problem(0), given=(data.given + shift * (groups == groups[7])) % 5, groups=groups)
            )
    torch.testing.assert_close(scores[0][:3], scores[1][:3], rtol=0, atol=0.05)


def test_rows_of_weight_0_are_judged_and_teach_nothing():
    data, unfitted = clusters(), torch.arange(1500) >= 1200
    spoiled = torch.where(unfitted, 0, data.given)
    first, second = (
        auto.purify_auto(replace(data.problem(), given=given, unfitted=unfitted)) for given in (data.given, spoiled)
    )
    assert torch.equal(first.top_probabilities[:1200], second.top_probabilities[:1200])
    assert share(first.top_classes[1200:, 0] == data.truth[1200:]) > 0.97


def test_stacking_recovers_the_weights_that_made_the_labels():
    generator, weights, ones = torch.Generator().manual_seed(0), torch.tensor([2.0, 0.0, 0.5]), torch.ones(3)
    evidence = torch.randn(3, 8000, 4, generator=generator)
    truth = torch.multinomial(torch.tensordot(weights, evidence, 1).softmax(1), 1, generator=generator)[:, 0]
    transition = 0.7 * torch.eye(4) + 0.075
    given = torch.multinomial(transition[truth], 1, generator=generator)[:, 0]
    for known in (torch.eye(4)[truth], transition[given]):
        found = fit_weights(evidence, 0, lambda _, known=known: known.log(), torch.ones(8000), ones, ones, ones)
        torch.testing.assert_close(found, weights, rtol=0, atol=0.15)


def transitions(model, predicted=0, sureness=0.0):
    """(given, true), for a row that is predicted as one class."""
    given = torch.arange(model.odds.shape[1])
    like = torch.zeros_like(given)
    return model.log_likelihood(given, like, like + predicted, like + sureness).exp()


def test_the_noise_model_follows_many_counts_and_shrinks_few():
    transition = torch.tensor([[0.6, 0.0, 0.1], [0.4, 1.0, 0.1], [0.0, 0.0, 0.8]])
    counts = torch.cat([transition, torch.zeros(1, 3)])
    many, few = (transitions(NoiseModel.of_counts(counts[None] * rows)) for rows in (10_000, 2))
    torch.testing.assert_close(many, transition, rtol=0, atol=0.01)
    assert few.min() > 0.05


@given(st.integers(0, 99), st.integers(2, 6), st.floats(0.001, 0.9), st.floats(0, 1))
def test_any_noise_model_is_a_distribution_at_the_rate_asked_for(seed, classes, rate, sureness):
    generator = torch.Generator().manual_seed(seed)
    counts, shares = (
        50 * torch.rand(1, classes + 1, classes, generator=generator),
        torch.rand(1, classes, generator=generator),
    )
    model = NoiseModel.of_counts(counts).at_rate(rate, shares)
    assert float(1 - transitions(model).diagonal() @ shares[0] / shares.sum()) == pytest.approx(rate, abs=5e-3)
    eased = transitions(replace(model, hardness=0.2), 1, sureness)
    assert eased.sum(0).tolist() == pytest.approx([1] * classes, abs=1e-4)
    assert eased[1, 1] >= transitions(model)[1, 1] - 1e-3
