"""Seeded Gaussian clusters with wrong labels, for tests of the purifier's core."""

from dataclasses import dataclass, replace

import torch

from benchmarks.cases import unaudited_rows
from dmlp_cli.audit.outlier_scores import Outliers
from dmlp_cli.cleaning.decision import TRUSTED, Decisions, decide
from dmlp_cli.purifier.assessment import Assessment, assess
from dmlp_cli.purifier.auto.loop import purify_auto
from dmlp_cli.purifier.problem import OUTSIDE, UNLABELLED, Posterior, Problem, Trusted
from dmlp_cli.tensors import CPU


@dataclass(frozen=True)
class Clusters:
    features: torch.Tensor
    given: torch.Tensor
    truth: torch.Tensor
    classes: int

    def problem(self, trusted=100):
        """`trusted` is the number of leading rows to trust, or their row numbers."""
        rows = torch.arange(trusted) if isinstance(trusted, int) else trusted
        verified = Trusted.sampled_from(self.features, rows, self.truth[rows])
        return Problem(self.features, self.given, self.classes, verified)

    def split_off(self, count):
        """The other rows, and a problem on them whose trusted examples are the first `count`, from outside."""
        rest = Clusters(self.features[count:], self.given[count:], self.truth[count:], self.classes)
        unfair = torch.zeros(count, dtype=torch.bool)
        outside = Trusted(self.features[:count], self.truth[:count], torch.full((count,), OUTSIDE), unfair)
        return rest, replace(rest.problem(0), trusted=outside)

    def first_of_each_class(self, count):
        return torch.cat([(self.truth == label).nonzero()[:count, 0] for label in range(self.classes)])


def clusters(rows=1500, classes=5, width=16, noise=0.3, distance=6.0, sizes=None, seed=0):
    """Rows in random order, around centres about `distance` deviations apart. A share `noise` is mislabelled."""
    generator = torch.Generator().manual_seed(seed)
    truth = torch.arange(rows) % classes if sizes is None else torch.repeat_interleave(torch.tensor(sizes))
    rows, classes = len(truth), classes if sizes is None else len(sizes)
    truth = truth[torch.randperm(rows, generator=generator)]
    centres = torch.randn(max(classes, width), max(classes, width), generator=generator)
    centres = torch.linalg.qr(centres).Q[:classes] if classes <= width else centres[:, :width] / width**0.5
    features = centres[truth] * (distance / 2**0.5) + torch.randn(rows, width, generator=generator)
    shift = torch.randint(1, classes, (rows,), generator=generator) * (torch.rand(rows, generator=generator) < noise)
    return Clusters(features, (truth + shift) % classes, truth, classes)


@dataclass(frozen=True)
class Outcome:
    problem: Problem
    posterior: Posterior
    assessment: Assessment
    decisions: Decisions

    @property
    def label(self):
        return self.decisions.label

    def accuracy(self, truth):
        """Over the rows that are not trusted."""
        return share((self.label == truth)[self.problem.untrusted])


def decided(problem, posterior, assessment):
    return decide(unaudited_rows(problem), problem, posterior, assessment, Outliers.none(len(problem.given)))


def purified(problem, device=CPU, seed=0):
    """Run the default purifier, and check what must hold for any input."""
    with torch.inference_mode():
        posterior = purify_auto(problem, device, seed)
    assessment = assess(problem, posterior.validation)
    decisions = decided(problem, posterior, assessment)

    inside = problem.trusted.rows != OUTSIDE
    assert torch.equal(decisions.label[problem.trusted.rows[inside]], problem.trusted.labels[inside])
    assert torch.equal(decisions.action == TRUSTED, ~problem.untrusted)
    assert ((decisions.label >= 0) & (decisions.label < problem.classes)).all()
    for probability in (
        decisions.confidence,
        decisions.quality[problem.given != UNLABELLED],
        posterior.top_probabilities.sum(1),
    ):
        assert ((probability >= 0) & (probability <= 1 + 1e-5)).all()
    assert posterior.weight.isfinite().all() and posterior.bias.isfinite().all()
    return Outcome(problem, posterior, assessment, decisions)


def share(mask):
    return float(mask.double().mean())
