"""Run the purifier on a job, and the parts of the audit that need its labels."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor

from dmlp_cli.audit.outlier_scores import Outliers, outlier_scores
from dmlp_cli.audit.outliers import find_outliers
from dmlp_cli.cleaning.annotations import with_suppliers
from dmlp_cli.cleaning.decision import Decisions, decide
from dmlp_cli.cleaning.job import Job, with_spot_checks
from dmlp_cli.cleaning.suppliers import Supplier, rate_annotators, supplier_numbers, unreliable_values
from dmlp_cli.data.new_classes import check_moves
from dmlp_cli.errors import DmlpError
from dmlp_cli.hardware import for_purifier
from dmlp_cli.progress import Reporter
from dmlp_cli.purifier.assessment import Assessment, assess
from dmlp_cli.purifier.auto.loop import purify_auto
from dmlp_cli.purifier.auto.shard import groups_of
from dmlp_cli.purifier.paper import purify_paper
from dmlp_cli.purifier.problem import OUTSIDE, OnProgress, Posterior, Problem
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
        if self.preset == "paper" and self.adapt:
            raise DmlpError("--adapt adds a scorer to the default preset, and --preset paper has none. Pass only one.")
        if self.preset == "auto" and self.paper != PaperSettings():
            raise DmlpError(
                "Algorithm 1's settings apply only with --preset paper. The default preset chooses its own."
            )

    @classmethod
    def from_json(cls, settings: dict[str, Any], device: torch.device) -> Method:
        paper = PaperSettings(**{key: value for key, value in settings.items() if key in asdict(PaperSettings())})
        adapt = settings.get("adapt", False) and settings["preset"] == "auto"
        return cls(settings["preset"], paper, settings["seed"], device, adapt)

    def to_json(self) -> dict[str, Any]:
        paper = asdict(self.paper) if self.preset == "paper" else {}
        return {"preset": self.preset, "seed": self.seed, "adapt": self.adapt, **paper}


@dataclass(frozen=True)
class Fit:
    posterior: Posterior
    """Of the problem's rows, as is `typicality`."""
    typicality: Tensor
    assessment: Assessment
    decisions: Decisions
    suppliers: list[Supplier]


@torch.inference_mode()
def fit(job: Job, method: Method, reporter: Reporter) -> Fit:
    found = _fit_once(job, method, "Purifying", reporter)
    if found.posterior.validation and found.posterior.validation.unfair_because and (sampled := with_spot_checks(job)):
        job, found = sampled, _fit_once(sampled, method, "Using the spot checks", reporter)
    if (suppliers := unreliable_values(job, found.decisions.label)) and method.preset == "auto":
        given, numbers = job.problem.fitted_given, supplier_numbers(job, suppliers)
        problem = replace(job.problem, annotations=with_suppliers(job.problem.annotations, given, numbers))
        found = _fit_once(replace(job, problem=problem), method, "Weighing suppliers", reporter)
        suppliers = unreliable_values(job, found.decisions.label) or suppliers
    given, labels = (each[job.rows.is_training] for each in (job.rows.given, found.decisions.label))
    check_moves(job.classes, given, labels, job.inputs.confirmed)
    _warn_of_placeholders(job, found.posterior.placeholders, reporter)
    return replace(found, suppliers=suppliers + rate_annotators(job, found.decisions.label))


def _fit_once(job: Job, method: Method, task: str, reporter: Reporter) -> Fit:
    problem, device = job.problem, for_purifier(method.device)
    with reporter.task(task, 1) as advance:
        if method.preset == "auto":
            posterior = purify_auto(problem, device, method.seed, on_progress=advance)
        else:
            posterior = _purify_as_published(problem, method, advance)
    assessment = assess(problem, posterior.validation)
    outliers, typicality = _outliers(job, posterior)
    decisions = decide(job.rows, problem, posterior, assessment, outliers)
    if assessment.keeps_given:  # the stored soft labels must not contradict labels that were left alone
        posterior.pin(problem.fitted.nonzero()[:, 0], decisions.label[job.representatives[problem.fitted]])
    return Fit(posterior, typicality, assessment, decisions, [])


def _purify_as_published(problem: Problem, method: Method, on_progress: OnProgress) -> Posterior:
    """The paper has no rows of weight 0, so the default purifier judges those."""
    device, fitted = for_purifier(method.device), problem.fitted
    posterior = purify_paper(problem.without_unfitted(), method.paper, device, method.seed, on_progress)
    if fitted.all():
        return posterior
    others = purify_auto(problem, device, method.seed)
    for name in ("top_classes", "top_probabilities", "given_probability"):
        posterior = replace(posterior, **{name: getattr(others, name).index_put((fitted,), getattr(posterior, name))})
    return posterior


def _outliers(job: Job, posterior: Posterior) -> tuple[Outliers, Tensor]:
    """For the problem's rows, with how typical each is of its class."""
    problem, fitted, trusted = job.problem, job.problem.fitted, job.problem.trusted
    features, inside = job.inputs.data.embeddings.keeping(job.representatives), trusted.rows != OUTSIDE
    known = problem.given.index_copy(0, trusted.rows[inside], trusted.labels[inside])
    neighbours = None if posterior.neighbours is None else (fitted.cumsum(0) - 1)[posterior.neighbours[fitted]]
    is_far, typicality, labels = torch.zeros_like(fitted), torch.zeros(len(fitted)), posterior.top_classes[:, 0]
    is_far[fitted], typicality[fitted], measure = find_outliers(
        features.keeping(fitted.nonzero()[:, 0]), known[fitted], labels[fitted], neighbours
    )
    if not fitted.all():
        is_far[~fitted] = measure.is_outlier(features.keeping((~fitted).nonzero()[:, 0]))
    return Outliers.of(outlier_scores(features, labels, fitted, groups_of(problem)), labels, is_far), typicality


def _warn_of_placeholders(job: Job, placeholders: Tensor | None, reporter: Reporter) -> None:
    for name in job.classes.spell(placeholders.nonzero()[:, 0]) if placeholders is not None else ():
        reporter.warn(
            f"The label {name!r} looks like a placeholder, not a class, so no row was moved to it. To have its rows "
            f"labelled, pass --unlabelled {name!r}. If it is a class, pass --new-class {name!r}."
        )
