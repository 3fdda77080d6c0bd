"""Algorithm 1 of Tu et al. (2023), as published."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from dmlp_cli.errors import DmlpError
from dmlp_cli.hardware import fast_dtype
from dmlp_cli.purifier import eac, ipc
from dmlp_cli.purifier.problem import OnProgress, Posterior, Problem, summarise
from dmlp_cli.settings import PaperSettings
from dmlp_cli.tensors import random_order

CENTRING_ROWS = 2048


def unit_length(rows: Tensor, centre: Tensor, dtype: torch.dtype) -> Tensor:
    """Centred, then scaled. Each row is first divided by its largest value, so that its length cannot overflow."""
    rows = rows.to(centre) - centre
    return normalize(rows / rows.abs().amax(1, keepdim=True).clamp(min=torch.finfo(rows.dtype).tiny)).to(dtype)


class Adam:
    """torch.optim would cost a second to import, and more for each step than the step's own arithmetic."""

    def __init__(self, values: Tensor, rate: float) -> None:
        self.values, self.rate, self.steps = values, rate, 0
        self.mean, self.square = torch.zeros_like(values), torch.zeros_like(values)

    def step(self, gradient: Tensor, scale: float = 1.0) -> None:
        """A step along `gradient * scale`, for a scale that is the same on every call."""
        self.steps += 1
        self.mean.lerp_(gradient, 0.1)
        self.square.lerp_(gradient * gradient, 0.001)
        correction = (1 - 0.999**self.steps) ** 0.5
        spread = self.square.sqrt().add_(1e-8 * correction / scale)
        self.values.addcdiv_(self.mean, spread, value=-self.rate * correction / (1 - 0.9**self.steps))


class Batch:
    """One IPC batch. Batches are fixed, so each is factorised once."""

    def __init__(
        self,
        problem: Problem,
        rows: Tensor,
        trusted: Tensor,
        centre: Tensor,
        settings: PaperSettings,
        dtype: torch.dtype,
    ) -> None:
        unit = unit_length(problem.features[rows], centre, trusted.dtype)
        self.rows, self.settings = rows, settings
        self.features = eac.with_bias_column(unit).to(dtype)
        # A penalty below the Gram matrix's rounding error would leave it singular.
        solved = ipc.ridge_solve(unit, trusted, max(settings.ridge, torch.finfo(unit.dtype).eps * len(unit)))
        # The ridge regression has no bias, so the bias column meets zeros here.
        self.solved = torch.nn.functional.pad(solved, (0, 1)).to(dtype)
        given = problem.given[rows].to(trusted.device)
        self.labels = (given == torch.arange(problem.classes, device=trusted.device)[:, None]).to(trusted.dtype)
        self.optimiser = Adam(self.labels, settings.ipc_rate)
        self.flat_moments = eac.with_bias_column(unit).sum(0) / problem.classes

    def ipc_step(self, truth: Tensor) -> None:
        """Equations 6 to 9."""
        soft = (self.settings.alpha * self.labels).softmax(0)
        # Nearly flat rows would lose their differences in bfloat16, so multiply only what departs from flat.
        moments = ((soft - 1 / len(soft)).to(self.features.dtype) @ self.features).to(soft.dtype) + self.flat_moments
        direction = ipc.label_direction(moments, self.solved, truth, 1 / truth.shape[1], self.settings.entropy)
        self.optimiser.step(
            ipc.through_softmax(soft, eac.scores(direction.to(soft.dtype), self.features)), self.settings.alpha
        )

    def eac_steps(self, classifier: Adam) -> None:
        """Equation 10, on the current labels made hard."""
        size, hard = self.settings.eac_batch, self.labels.max(0, keepdim=True).indices
        certain = self.labels.new_ones(1, size)
        for features, classes in zip(self.features.split(size), hard.split(size, 1), strict=True):
            mass = certain if len(features) == size else certain[:, : len(features)]
            gradient = eac.gradient(classifier.values, features, classes, mass, entropy=self.settings.entropy)
            classifier.step(gradient if len(features) == size else gradient * (size / len(features)), 1 / size)

    def substitute(self, classifier: Tensor) -> None:
        """Equation 11."""
        self.labels.lerp_(eac.scores(classifier, self.features).softmax(0), self.settings.substitution_rate)


class Algorithm1:
    def __init__(
        self,
        problem: Problem,
        settings: PaperSettings,
        device: torch.device,
        seed: int,
        dtype: torch.dtype | None = None,
    ) -> None:
        if not len(problem.trusted):
            raise DmlpError("--preset paper needs trusted labels. Pass them with --val, or use the default preset.")
        dtype = dtype or fast_dtype(device)
        # Features that are all positive point nearly one way, and the entropy term then collapses them to one class.
        known, precise = problem.trusted.features, torch.promote_types(dtype, torch.float32)
        sample = problem.features[:: max(1, len(problem.given) // CENTRING_ROWS)].to(
            device, torch.promote_types(known.dtype, precise)
        )
        self.centre = centre = sample.median(0).values
        self.length = float((sample - centre).double().norm(dim=1).median()) or 1.0
        trusted = unit_length(known, centre, precise)
        rows = problem.untrusted.nonzero()[:, 0]
        rows = rows[random_order(len(rows), seed)]
        self.settings = settings
        self.batches = [
            Batch(problem, part, trusted, centre, settings, dtype)
            for part in rows.split(settings.ipc_batch)
            if len(part)
        ]
        self.truth = one_hot(problem.trusted.labels, problem.classes).T.to(trusted).contiguous()
        self.classifier = Adam(trusted.new_zeros(problem.classes, trusted.shape[1] + 1), settings.eac_rate)

    def epochs(self) -> Iterator[int]:
        for epoch in range(1, self.settings.epochs + 1):
            for batch in self.batches:
                batch.ipc_step(self.truth)
                batch.eac_steps(self.classifier)
            if epoch % self.settings.period == 0:
                for batch in self.batches:
                    batch.substitute(self.classifier.values)
            yield epoch

    def soft_labels(self, rows: int) -> Tensor:
        """(rows, classes). IPC can push a label outside the simplex, so it is brought back. Trusted rows are flat."""
        labels = self.truth.new_ones(rows, len(self.truth))
        for batch in self.batches:
            labels[batch.rows] = batch.labels.T.clamp(min=1e-9)
        return normalize(labels, p=1)


@torch.inference_mode()
def purify_paper(
    problem: Problem,
    settings: PaperSettings,
    device: torch.device,
    seed: int = 0,
    on_progress: OnProgress = lambda done: None,
) -> Posterior:
    algorithm = Algorithm1(problem, settings, device, seed)
    for epoch in algorithm.epochs():
        on_progress(epoch / settings.epochs)
    rows = len(problem.given)
    top_classes, top_probabilities, of_given = summarise(algorithm.soft_labels(rows), problem.given.to(device))
    # The classifier saw unit-length rows. Dividing by the usual length makes it linear in the raw ones.
    weights = algorithm.classifier.values.cpu()
    weight = weights[:, :-1].double() / algorithm.length
    weight, bias = weight.float(), (weights[:, -1] - weight @ algorithm.centre.cpu().double()).float()
    return Posterior(top_classes, top_probabilities, of_given, weight, bias).pin(
        problem.trusted.rows, problem.trusted.labels
    )
