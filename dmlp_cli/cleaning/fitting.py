"""Run the purifier on a job, and the parts of the audit that need its labels."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor

from dmlp_cli.audit.outliers import Typicality, find_outliers
from dmlp_cli.cleaning.adapted import Choice, Scores
from dmlp_cli.cleaning.job import Job
from dmlp_cli.cleaning.opinions import with_sources
from dmlp_cli.cleaning.sources import Source, rate_annotators, source_numbers, unreliable_values
from dmlp_cli.data.new_classes import check_moves
from dmlp_cli.errors import DmlpError
from dmlp_cli.hardware import for_purifier
from dmlp_cli.progress import Reporter
from dmlp_cli.purifier.assessment import Assessment, assess
from dmlp_cli.purifier.auto.loop import fit_classifier, purify_auto
from dmlp_cli.purifier.decisions import Decisions, decide
from dmlp_cli.purifier.paper import purify_paper
from dmlp_cli.purifier.problem import OUTSIDE, Posterior, Problem
from dmlp_cli.settings import PaperSettings
from dmlp_cli.tensors import CPU

Preset = Literal["auto", "paper"]


@dataclass(frozen=True)
class Method:
    preset: Preset = "auto"
    paper: PaperSettings = PaperSettings()
    seed: int = 0
    device: torch.device = CPU
    adapt: bool = False

    def __post_init__(self) -> None:
        if self.preset not in ("auto", "paper"):
            raise DmlpError(f"Unknown preset {self.preset!r}. Use auto or paper.")
        if self.preset == "auto" and self.paper != PaperSettings():
            raise DmlpError(
                "Algorithm 1's settings apply only with --preset paper. The default preset chooses its own."
            )

    @classmethod
    def from_json(cls, settings: dict[str, Any], device: torch.device) -> "Method":
        paper = PaperSettings(**{key: value for key, value in settings.items() if key in asdict(PaperSettings())})
        return cls(settings["preset"], paper, settings["seed"], device, settings.get("adapt", False))

    def to_json(self) -> dict[str, Any]:
        return {"preset": self.preset, "seed": self.seed, "adapt": self.adapt} | (
            asdict(self.paper) if self.preset == "paper" else {}
        )


@dataclass(frozen=True)
class Fit:
    """Of the fitted rows."""

    posterior: Posterior
    assessment: Assessment
    decisions: Decisions
    is_outlier: Tensor
    closeness: Tensor
    """By `typicality`."""
    typicality: Typicality
    sources: list[Source]
    adapted: Choice | None


@torch.inference_mode()
def fit(job: Job, method: Method, reporter: Reporter, scores: Scores | None = None) -> Fit:
    problem = job.problem
    posterior, assessment, decisions = _purify(problem, method, "Purifying", reporter)
    sources = unreliable_values(job, decisions.label)
    if sources and method.preset == "auto":
        problem = replace(problem, opinions=with_sources(problem.opinions, problem.given, source_numbers(job, sources)))
        posterior, assessment, decisions = _purify(problem, method, "Weighing sources", reporter)
        sources = unreliable_values(job, decisions.label) or sources
    choice = None
    if scores:
        tuned = _purify(scores.in_place_of_features(problem, job.fitted), method, "Purifying again", reporter)
        if (choice := Choice.between(tuned[0], posterior, problem.trusted, scores.on_given)).is_used:
            posterior, assessment, decisions = replace(tuned[0], neighbours=posterior.neighbours), *tuned[1:]
    check_moves(job.classes, problem.given, decisions.label, job.inputs.confirmed)
    _warn_of_placeholders(job, posterior.placeholders, reporter)
    posterior = posterior.agreeing_with(decisions.label, decisions.confidence, assessment.keeps_given)
    if assessment.keeps_given or (choice and choice.is_used):
        weight, bias = fit_classifier(
            problem.features, decisions.label, problem.classes, for_purifier(method.device), method.seed
        )
        posterior = replace(posterior, weight=weight, bias=bias)

    inside = problem.trusted.rows != OUTSIDE
    known = problem.given.index_copy(0, problem.trusted.rows[inside], problem.trusted.labels[inside])
    is_outlier, closeness, typicality = find_outliers(
        job.inputs.data.embeddings.keeping(job.fitted), known, decisions.label, posterior.neighbours
    )
    sources += rate_annotators(job, decisions.label)
    return Fit(posterior, assessment, decisions, is_outlier & problem.untrusted, closeness, typicality, sources, choice)


def _purify(problem: Problem, method: Method, task: str, reporter: Reporter) -> tuple[Posterior, Assessment, Decisions]:
    with reporter.task(task, 1) as advance:
        if method.preset == "auto":
            posterior = purify_auto(problem, for_purifier(method.device), method.seed, on_progress=advance)
        else:
            posterior = purify_paper(problem, method.paper, for_purifier(method.device), method.seed, advance)
    assessment = assess(problem, posterior.held_out, posterior.trusted_bias)
    return posterior, assessment, decide(problem, posterior, assessment)


def _warn_of_placeholders(job: Job, placeholders: Tensor | None, reporter: Reporter) -> None:
    for name in job.classes.spell(placeholders.nonzero()[:, 0]) if placeholders is not None else ():
        reporter.warn(
            f"The label {name!r} looks like a placeholder, not a class, so no row was moved to it. To have its rows "
            f"labelled, pass --unlabelled {name!r}. If it is a class, pass --new-class {name!r}."
        )
