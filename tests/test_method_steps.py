"""Each method's defining step, against values worked out by hand or with plain Python."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn, tensor
from torch.testing import assert_close

from dmlp_cli.plugin import Encoder, FeatureTask, Preprocessing, Run, Supervision
from dmlp_cli.settings import Optimisation
from dmlp_cli.training.driver import Driver
from dmlp_cli.training.image_store import ImageStore
from dmlp_plugins import coteaching, dividemix, elr_plus
from dmlp_plugins.cdr.method import keep_critical
from dmlp_plugins.coteaching.method import CoTeaching, exchange
from dmlp_plugins.dividemix import method as dividemix_method
from dmlp_plugins.dividemix.co_divide import clean_probability, is_clean, with_sure_rows
from dmlp_plugins.dividemix.mixmatch import default_lambda_u, guess_labels, mixmatch_loss, prior_penalty, refine_labels
from dmlp_plugins.eac import method as eac
from dmlp_plugins.elr_plus.method import ELRPlus, early_learning_term, ramp, update_targets
from dmlp_plugins.mixing import concentration_for


def make_run(rows=32, classes=3, batch_size=8, epochs=3, noise_rate=0.5):
    """Each class lights one colour. Batch norm over one value a channel fails on a batch of one image."""
    torch.manual_seed(0)
    labels, preprocessing = torch.arange(rows) % classes, Preprocessing(4)
    pixels = (torch.rand(rows, 4, 4, 3) * 50 + 200 * torch.eye(3)[labels, None, None]).byte()
    store = ImageStore(None, [""] * rows, preprocessing, torch.device("cpu"), pixels, {})
    encoder = Encoder(nn.Sequential(nn.Flatten(), nn.BatchNorm1d(48)), 48, preprocessing)
    given = Supervision.of_labels(labels, classes, noise_rate)
    return Run(Driver(encoder, store, torch.arange(rows), Optimisation(epochs, batch_size, "adamw", 0.01, 0.0), given))


def epochs_of(method):
    for epoch in range(method.run.epochs):
        method.run._driver.begin_epoch(epoch, 0)
        method.train_epoch()
        yield method.run._driver.end_epoch()


def test_each_network_trains_on_the_others_small_losses():
    first, second = tensor([0.1, 0.9, 0.2, 0.8, 0.5]), tensor([0.7, 0.1, 0.9, 0.2, 0.3])
    assert [sorted(rows.tolist()) for rows in exchange(first, second, 0.5)] == [[1, 3], [0, 2]]
    assert [rows.tolist() for rows in exchange(first, second, 1.0)] == [[1], [0]]
    assert [len(rows) for rows in exchange(first, second, 0.0)] == [5, 5]
    # In floating point, (1 - 0.9) * 20 falls just short of 2.
    assert len(exchange(torch.rand(20), torch.rand(20), 0.9)[0]) == 2


def test_the_forget_rate_ramps_to_the_noise_rate():
    history = list(epochs_of(CoTeaching(coteaching.Options(ramp_share=0.5), make_run(epochs=2))))
    assert [entry["forget_rate"] for entry in history] == [(0 + 1 / 8 + 2 / 8 + 3 / 8) / 4, 0.5]
    assert [entry["kept_share"] for entry in history] == [(8 + 7 + 6 + 5) / 32, 0.5]


def test_critical_weights_are_ranked_over_the_whole_network():
    weights = [tensor([[1.0, -2.0], [3.0, 0.1]]), tensor([10.0, -10.0, 0.01, 5.0]).view(1, 1, 2, 2)]
    gradients = [tensor([[1.0, 1.0], [-2.0, 8.0]]), tensor([1.0, 0.5, 9.0, -0.8]).view(1, 1, 2, 2)]
    # The scores are 1, 2, 6, 0.8 and 10, 5, 0.09, 4.
    assert keep_critical(weights, gradients, 0.5) == 0.5
    assert_close(gradients[0], tensor([[0, 0], [-1.0, 0]]))
    assert_close(gradients[1].flatten(), tensor([0.5, 0.25, 0, -0.4]))


def test_a_large_networks_sampled_threshold_is_near_the_exact_one():
    torch.manual_seed(0)
    weight, gradient = (torch.randn(256, 256, 3, 3).to(memory_format=torch.channels_last) for _ in range(2))
    scores, before = (weight * gradient).abs().numpy(), gradient.clone()
    keep_critical([weight], [gradient], 0.0)
    assert torch.equal(gradient, before)
    keep_critical([weight], [gradient], 0.3)
    assert np.mean((gradient != 0).numpy() == (scores >= np.quantile(scores, 0.3))) > 0.99


def test_co_divide_gives_the_posterior_of_the_lower_gaussian():
    losses = torch.cat([torch.linspace(0.1, 0.5, 70), torch.linspace(2.0, 3.0, 30)])
    assert_close(clean_probability(losses), tensor([1.0] * 70 + [0.0] * 30), atol=1e-3, rtol=0)
    assert clean_probability(torch.ones(5)).tolist() == [1] * 5


def test_a_hard_class_is_not_all_taken_for_noise():
    losses, labels = tensor([0.1] * 20 + [2.0] * 8 + [2.5] * 2), tensor([0] * 20 + [1] * 10)
    assert clean_probability(losses).round().tolist() == [1] * 20 + [0] * 10
    assert with_sure_rows(clean_probability(losses), losses, labels, 0.75).round().tolist() == [1] * 28 + [0] * 2


@pytest.mark.parametrize(
    ("probability", "clean"), [([0.9, 0.5, 0.6], [1, 0, 1]), ([0.9, 0.8], [1, 1]), ([0.1, 0.3, 0.2], [0, 1, 1])]
)
def test_the_split(probability, clean):
    assert is_clean(tensor(probability), 0.5).tolist() == clean


def test_mixmatch_targets():
    views = tensor([[[0.1, 0.9]], [[0.3, 0.7]]])
    # 0.75 * (1, 0) + 0.25 * (0.2, 0.8) = (0.8, 0.2), and sharpening squares it.
    assert_close(refine_labels(tensor([[1.0, 0.0]]), tensor([0.75]), views, 0.5), tensor([[16 / 17, 1 / 17]]))
    both = torch.cat([views, tensor([[[0.5, 0.5]], [[0.7, 0.3]]])])
    assert_close(guess_labels(both, 0.5), tensor([[4 / 13, 9 / 13]]))


def test_mixmatch_loss():
    logits, targets = tensor([[0.8, 0.2], [0.4, 0.6]]).log(), tensor([[0.75, 0.25], [0.1, 0.9]])
    labelled = -(0.75 * math.log(0.8) + 0.25 * math.log(0.2))
    found = mixmatch_loss(logits, targets, tensor([True, False]), tensor([0.5, 1.0]), 25)
    assert float(found) == pytest.approx(0.5 * labelled + 25 * 0.3**2)


def test_the_prior_penalty_is_the_published_one_on_a_large_batch():
    logits, prior = tensor([[0.8, 0.2], [0.4, 0.6]]).log().requires_grad_(), tensor([0.7, 0.3])
    found, expected = (
        prior_penalty(logits, prior, prior.clone(), 1.0),
        (prior * (prior / logits.softmax(1).mean(0)).log()).sum(),
    )
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(each, logits) for each in (found, expected)))


def test_the_prior_penalty_leaves_a_batch_that_lacks_a_class_by_chance():
    logits, prior = tensor([[0.9, 0.1]] * 4).log().requires_grad_(), tensor([0.5, 0.5])
    alone, among_many = (
        torch.autograd.grad(prior_penalty(logits, prior, prior.clone(), share), logits)[0].norm() for share in (1, 0.01)
    )
    assert among_many < alone / 100


def test_mixing_grows_with_the_run_up_to_what_was_asked():
    runs = [make_run(epochs=epochs) for epochs in (1, 1250, 2500, 9000)]
    assert [concentration_for(run, 4.0) for run in runs] == pytest.approx([0.0016, 2, 4, 4])
    assert [dividemix_method.DivideMix(dividemix.Options(), run).views for run in runs] == [1, 1, 2, 2]


def test_lambda_u_follows_the_noise_rate():
    assert [default_lambda_u(rate, 10) for rate in (0.05, 0.18, 0.45, 0.72)] == [0, 0, 25, 25]


def test_each_network_trains_on_the_others_split(monkeypatch):
    method, seen = dividemix_method.DivideMix(dividemix.Options(), make_run(epochs=2)), []
    wrong = torch.stack([torch.arange(32) < 8, torch.arange(32) >= 20])
    monkeypatch.setattr(method, "_cleanness", lambda: 1 - wrong.float())
    monkeypatch.setattr(method, "_mix_match", seen.append)
    list(epochs_of(method))
    assert torch.equal(seen[0] < 0.5, wrong[[1, 0]])


def test_a_trusted_row_is_clean_however_hard(monkeypatch):
    run = make_run()
    run.supervision.trusted[5] = True
    monkeypatch.setattr(dividemix_method, "with_sure_rows", lambda probability, *_: 0 * probability)
    assert dividemix_method.DivideMix(dividemix.Options(), run)._cleanness().nonzero().tolist() == [[0, 5], [1, 5]]


@pytest.mark.parametrize(("noise_rate", "epochs"), [(0.53, 1), (0.6, 5)], ids=["80% redrawn", "90% redrawn"])
def test_losses_are_averaged_over_epochs_only_at_the_highest_noise(noise_rate, epochs, monkeypatch):
    method, seen = dividemix_method.DivideMix(dividemix.Options(), make_run(epochs=8, noise_rate=noise_rate)), []
    monkeypatch.setattr(dividemix_method, "rescaled", lambda losses: torch.full_like(losses, method.run.epoch))
    monkeypatch.setattr(dividemix_method, "clean_probability", lambda losses: seen.append(losses[0]) or 0 * losses + 1)
    list(epochs_of(method))
    assert (seen[0], seen[-1]) == (1, sum(range(8 - epochs, 8)) / epochs)


@pytest.mark.parametrize("lambda_u", [0, 25])
@pytest.mark.parametrize(
    ("shape", "clean", "expected"),
    [
        ({}, 0, (32, 0)),
        ({}, 32, (32, 0)),
        ({}, 1, (1, 31)),
        ({}, 31, (31, 1)),
        ({"classes": 2}, 20, (20, 12)),
        ({"rows": 33}, 17, (17, 16)),
        ({"rows": 3, "batch_size": 2}, 1, (1, 2)),
    ],
    ids=["none clean", "none noisy", "one clean", "one noisy", "two classes", "last batch of one", "three rows"],
)
def test_dividemix_survives(shape, clean, expected, lambda_u, monkeypatch):
    monkeypatch.setattr(dividemix_method, "LONG_RUN_STEPS", 1 if lambda_u else 99)
    run = make_run(**shape)
    cleanness = (torch.arange(len(run)) < clean).float()
    monkeypatch.setattr(dividemix_method, "with_sure_rows", lambda *_: cleanness)
    method = dividemix_method.DivideMix(dividemix.Options(lambda_u=lambda_u, confidence_penalty=True), run)
    last = list(epochs_of(method))[-1]
    assert (last["clean_rows"], last["noisy_rows"]) == expected
    assert math.isfinite(last["loss"])
    assert all(parameter.isfinite().all() for learner in method.learners for parameter in learner.parameters)


def test_elr_targets_and_term():
    targets = torch.zeros(3, 2)
    update_targets(targets, tensor([2, 0]), tensor([[1.0, 0.0], [0.5, 0.5]]), 0.7)
    update_targets(targets, tensor([2]), tensor([[0.2, 0.8]]), 0.7)
    assert_close(targets, tensor([[0.15, 0.15], [0, 0], [0.27, 0.24]]))
    found = early_learning_term(tensor([[0.9, 0.1]]).log().expand(3, 2), targets)
    assert_close(found, tensor([0.85, 1, 1 - 0.243 - 0.024]).log())
    assert [ramp(0.25, 0.5), ramp(0.9, 0.5), ramp(0, 0)] == [math.exp(-1.25), 1, 1]


def test_elr_targets_come_from_the_other_networks_average(monkeypatch):
    method = ELRPlus(elr_plus.Options(), make_run(classes=2, epochs=2))
    for average, belief in zip(method.averages, tensor([[0.9, 0.1], [0.2, 0.8]]), strict=True):
        monkeypatch.setattr(average, "predict", lambda images, belief=belief: belief.log().expand(len(images), 2))
    list(epochs_of(method))
    assert_close(method.state["targets"], (1 - 0.7**2) * tensor([[[0.2, 0.8]], [[0.9, 0.1]]]).expand(2, 32, 2))


def test_a_follower_averages_weights_and_statistics():
    run = make_run()
    follower = run.follower(learner := run.learner())
    norm = learner.network.backbone[1]
    norm.weight.data.fill_(3)
    norm.running_mean.fill_(4)
    follower.follow(0.75)
    averaged = follower.network.backbone[1]
    assert (averaged.weight.unique().tolist(), averaged.running_mean.unique().tolist()) == ([1.5], [1])


@pytest.mark.parametrize("present", [[2], [0, 2], [0, 1, 3]])
def test_eac_fits_a_probe_when_some_classes_have_no_rows(present):
    labels = tensor(present).repeat(20)
    features = 100 + 5 * torch.eye(4)[labels]
    task = FeatureTask(**vars(Supervision.of_labels(labels, 4, 0)), read_features=lambda: features, purifier_head=None)
    assert torch.equal(eac.fit(None, task)(features).argmax(1), labels)
    assert eac.fit(None, replace(task, purifier_head=(head := nn.Linear(4, 4)))) is head
