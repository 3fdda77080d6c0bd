"""Did purifying help? Scored on trusted rows, each by a fit that did not see its trusted label."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from dmlp_cli.purifier.problem import Problem, Validation

FEWEST_ROWS = 20
Z_95 = 1.96
GAIN_LEVEL = 0.05
# Leaving labels alone is the safe side, so weaker evidence is enough for it.
HARM_LEVEL = 0.1
# A range on the noise rate is narrow at this width, or at this share of the rate if that is more.
NARROW, NARROW_SHARE = 0.1, 2 / 3


@dataclass(frozen=True)
class Estimate:
    """A share, with its 95% Wilson interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, hits: Tensor) -> Estimate:
        rows, share = len(hits), float(hits.double().mean())
        centre = (rows * share + Z_95**2 / 2) / (rows + Z_95**2)
        half = Z_95 * math.sqrt(rows * share * (1 - share) + Z_95**2 / 4) / (rows + Z_95**2)
        return cls(share, max(0.0, centre - half), min(1.0, centre + half))


@dataclass(frozen=True)
class Comparison:
    """New labels beside old ones, on the same rows."""

    rows: int
    better: int
    """Rows that only the new labels have right."""
    worse: int

    @classmethod
    def of(cls, new: Tensor, old: Tensor, truth: Tensor) -> Comparison:
        is_right, was_right = new == truth, old == truth
        return cls(len(truth), int((is_right & ~was_right).sum()), int((was_right & ~is_right).sum()))

    @property
    def is_gain(self) -> bool:
        return chance_of_at_least(self.better, self.better + self.worse) < GAIN_LEVEL

    @property
    def is_harmful(self) -> bool:
        return chance_of_at_least(self.worse, self.better + self.worse) < HARM_LEVEL


@dataclass(frozen=True)
class Assessment:
    verdict: Literal["improved", "unverified", "harmful"]
    reason: str
    rows: int = 0
    before: Estimate | None = None
    after: Estimate | None = None

    @property
    def keeps_given(self) -> bool:
        return self.verdict == "harmful"


def assess(problem: Problem, validation: Validation | None) -> Assessment:
    trusted = problem.trusted
    if not len(trusted):
        return _unverified(
            "there are no trusted labels, so dmlp assumed that most of each class is right. "
            f"Verdicts on {FEWEST_ROWS} random rows would measure it"
        )
    if validation is None:
        return _unverified("this preset fits every trusted row, which leaves none to score it on")
    if validation.unfair_because:
        return _unverified(
            f"the trusted rows {validation.unfair_because}, so they are no fair sample. "
            "They taught the classes, but not the noise rate"
        )
    columns = problem.trusted_given, trusted.labels, validation.labels
    given, truth, guess = (values[trusted.is_random] for values in columns)
    rows = len(truth)
    if rows < FEWEST_ROWS:
        return _unverified(
            f"{rows} trusted rows were drawn at random from this data set, and scoring takes at least {FEWEST_ROWS}",
            rows,
        )

    found, was_right, is_right = Comparison.of(guess, given, truth), given == truth, guess == truth
    counts = (
        f"on {rows:,} cross-validated trusted rows, purifying fixed {found.better:,} labels and broke {found.worse:,}"
    )
    before = Estimate.of(was_right)
    if found.is_harmful:
        return Assessment("harmful", f"The given labels were left alone: {counts}.", rows, before, before)
    if found.is_gain:
        return Assessment("improved", f"The gain is verified: {counts}.", rows, before, Estimate.of(is_right))
    return Assessment(
        "unverified", f"The gain is not verified: {counts}, too few to tell.", rows, before, Estimate.of(is_right)
    )


def verdicts_to_narrow(low: float, high: float, sampled: int) -> int:
    """How many more random rows would make a range on the noise rate narrow, in tens. 0 if it is."""
    rate = low + (high - low) / 3  # the low end is the likelier
    if high - low <= (width := max(NARROW, NARROW_SHARE * rate)):
        return 0
    return 10 * math.ceil(max(1, 4 * Z_95**2 * rate * (1 - rate) / width**2 - sampled) / 10)


def _unverified(because: str, rows: int = 0) -> Assessment:
    return Assessment("unverified", f"The gain is not verified: {because}.", rows)


def chance_of_at_least(heads: int, tosses: int) -> float:
    """The one-sided sign test."""
    counts = torch.arange(heads, tosses + 1, dtype=torch.float64)
    ways = math.lgamma(tosses + 1) - (counts + 1).lgamma() - (tosses - counts + 1).lgamma()
    return float((ways - tosses * math.log(2)).exp().sum())
