"""On the meta device, a tensor made on the CPU by mistake raises, as it would beside a GPU's."""

from types import SimpleNamespace

import pytest
import torch

from dmlp_cli.purifier import eac, ipc
from dmlp_cli.purifier.auto import class_prior
from dmlp_cli.purifier.auto.noise import NoiseModel
from dmlp_cli.purifier.auto.scorers import Knn
from dmlp_cli.purifier.auto.soft_labels import SoftLabels
from dmlp_cli.training.augmentation import Augmentation, mix_up
from dmlp_plugins.cdr.method import keep_critical
from dmlp_plugins.coteaching.method import exchange
from dmlp_plugins.dividemix.mixmatch import mixmatch_loss, prior_penalty
from dmlp_plugins.elr_plus.method import early_learning_term
from dmlp_plugins.moco.method import queue_loss
from dmlp_plugins.simclr.method import contrastive_loss


def floats(*shape):
    return torch.empty(shape, device="meta")


def numbers(*shape):
    return floats(*shape).long()


def soft_labels():
    return SoftLabels(numbers(3, 2, 8), floats(3, 2, 8), 4)


def knn_scores():
    scorer = Knn(0.01)
    scorer.fit(SimpleNamespace(labels=soft_labels()))
    return scorer(SimpleNamespace(neighbours=numbers(8, 5), nearness=floats(8, 5)))


STEPS = {
    "eac": (
        lambda: eac.gradient(floats(3, 4, 5), floats(8, 5), numbers(3, 2, 8), floats(3, 2, 8), entropy=1),
        (3, 4, 5),
    ),
    "ipc": (lambda: ipc.label_direction(floats(4, 5), floats(6, 5), floats(4, 6), 0.5, entropy=1), (4, 5)),
    "adjustment": (lambda: class_prior.adjusted(soft_labels(), floats(3, 4))[1], (3, 4)),
    "counts": (lambda: soft_labels().counts_by_given(numbers(8)), (3, 5, 4)),
    "k-nn": (knn_scores, (8, 3, 4)),
    "mean": (lambda: soft_labels().sharpened(2).mean().mass, (1, 2, 8)),
    "noise": (lambda: NoiseModel(floats(5, 3, 4), floats(3, 4)).at_rate(0.2, floats(3, 4)).mean().odds, (1, 4)),
    "likelihood": (
        lambda: NoiseModel(floats(5, 3, 4), floats(3, 4), 0.1).log_likelihood(
            numbers(8), numbers(8), numbers(8), floats(8)
        ),
        (8, 4),
    ),
    "augmentation": (lambda: Augmentation(0.2, True, 0.4, 0.2, 0.5)(floats(2, 3, 8, 8)), (2, 3, 8, 8)),
    "mix-up": (lambda: mix_up(1.0, floats(6, 4))[0], (6, 4)),
    "cdr": (lambda: keep_critical([floats(4, 5)], [floats(4, 5)], 0.5), ()),
    "coteaching": (lambda: exchange(floats(8), floats(8), 0.5)[0], (4,)),
    "dividemix": (lambda: mixmatch_loss(floats(8, 4), floats(8, 4), floats(8).bool(), floats(8), 25), ()),
    "prior": (lambda: prior_penalty(floats(8, 4), floats(4), floats(4), 0.5), ()),
    "elr-plus": (lambda: early_learning_term(floats(8, 4), floats(8, 4)), (8,)),
    "simclr": (lambda: contrastive_loss(floats(4, 5), floats(8, 5), 1, 0.5), ()),
    "moco": (lambda: queue_loss(floats(4, 5), floats(4, 5), floats(9, 5), 0.2), ()),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_step_stays_on_its_inputs_device(name):
    step, shape = STEPS[name]
    result = step()
    assert (result.device.type, result.shape) == ("meta", shape)
