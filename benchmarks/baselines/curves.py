"""Each method's label accuracy on the untrusted rows, against the steps its classifier has taken."""

import math

import torch

from benchmarks.baselines.linear import Classifier, Schedule
from benchmarks.baselines.mlc import mlc
from benchmarks.baselines.mslc import mslc
from benchmarks.baselines.probe import probe
from benchmarks.cases import Case, conclude
from benchmarks.common import percent
from dmlp_cli.purifier.auto.classifier import BATCH, FEWEST_STEPS
from dmlp_cli.purifier.auto.loop import purify_auto
from dmlp_cli.purifier.auto.rounds import LAST_ROUNDS, ROUNDS
from dmlp_cli.purifier.auto.shard import shard_count
from dmlp_cli.purifier.paper import Algorithm1
from dmlp_cli.settings import PaperSettings

Curve = list[tuple[float, float]]
BASELINES = {"linear probe": probe, "MLC": mlc, "MSLC": mslc}


def baseline_curves(case: Case, device: torch.device, seed: int) -> dict[str, Curve]:
    """A corrector's classifier can be better than its labels, so both are scored."""
    truth, curves = case.truth[case.problem.untrusted], {}
    for name, baseline in BASELINES.items():
        snapshots = list(baseline(Classifier(case.problem, Schedule(), device, seed)))
        curves[name] = [(each.steps, percent(each.labels == truth)) for each in snapshots]
        if baseline is not probe:
            curves[f"{name} classifier"] = [(each.steps, percent(each.predictions == truth)) for each in snapshots]
    return curves


@torch.inference_mode()
def paper_curve(case: Case, device: torch.device, seed: int) -> Curve:
    algorithm, curve = Algorithm1(case.problem, PaperSettings(), device, seed), []
    for _ in algorithm.epochs():
        right = [batch.labels.max(0).indices.cpu() == case.truth[batch.rows] for batch in algorithm.batches]
        curve.append((algorithm.classifier.steps, percent(torch.cat(right))))
    return curve


@torch.inference_mode()
def default_curve(case: Case, device: torch.device, seed: int) -> Curve:
    """One point: the number of rounds is fixed, and the learning rate's schedule spans them."""
    decisions, _ = conclude(case.problem, purify_auto(case.problem, device, seed))
    return [((ROUNDS + LAST_ROUNDS) * steps_in_a_round(case), case.accuracy(decisions.label))]


def steps_in_a_round(case: Case) -> int:
    """Of one chain, which trains on the first shard and the trusted rows."""
    untrusted = int(case.problem.untrusted.sum())
    rows = math.ceil(untrusted / shard_count(untrusted, case.problem.classes)) + len(case.problem.trusted)
    batches = math.ceil(rows / BATCH)
    return batches * math.ceil(FEWEST_STEPS / batches)


def all_curves(case: Case, device: torch.device, seed: int) -> dict[str, Curve]:
    presets = {"dmlp paper": paper_curve(case, device, seed), "dmlp default": default_curve(case, device, seed)}
    return baseline_curves(case, device, seed) | presets
