"""The default purifier: IPC and EAC, with each row judged by models that did not see its label."""

from dataclasses import replace

import torch
from torch import Tensor

from dmlp_cli.purifier.auto import classifier, labels, rounds, screening
from dmlp_cli.purifier.auto.beliefs import Beliefs
from dmlp_cli.purifier.auto.evidence import NEVER, Evidence, Sources
from dmlp_cli.purifier.auto.folds import Folds
from dmlp_cli.purifier.auto.habits import Habits
from dmlp_cli.purifier.auto.memory import choose_storage
from dmlp_cli.purifier.auto.ridge import Ridge
from dmlp_cli.purifier.auto.rounds import Setting, State
from dmlp_cli.purifier.auto.sample import Sample
from dmlp_cli.purifier.auto.shard import Shard, shard_count
from dmlp_cli.purifier.auto.tuning import Tuning
from dmlp_cli.purifier.problem import (
    OUTSIDE,
    UNLABELLED,
    OnProgress,
    Opinions,
    Posterior,
    Problem,
    Rows,
    Trusted,
    summarise,
)
from dmlp_cli.purifier.whitening import WHITENING_ROWS, Whitening
from dmlp_cli.tensors import CPU

INTERVAL = (0.025, 0.975)


def purify_auto(
    problem: Problem,
    device: torch.device = CPU,
    seed: int = 0,
    tuning: Tuning = Tuning(),
    on_progress: OnProgress = lambda done: None,
) -> Posterior:
    if problem.opinions and len(problem.opinions.rows) > len(problem.given):
        tuning = replace(tuning, blind_rounds=tuning.blind_rounds + tuning.rounds_for_votes)
    storage, generator = choose_storage(problem, device, tuning), torch.Generator().manual_seed(seed)
    whitening, shards = _split(problem, device, generator)
    shard = Shard.load(problem, shards[0], whitening, generator, storage, tuning)
    placeholders, bias = screening.find_placeholders(problem, shard), screening.find_bias(problem, shard)
    setting = _setting(shard, whitening, placeholders, tuning, generator)
    state = State.start(Folds.deal(problem, setting.shard.given[shard.trusted_at], bias, generator), setting)

    for round_ in range(tuning.blind_rounds):
        evidence = rounds.fit_models(state, setting, round_)
        # Under an assumed rate, the given labels cannot say how far to believe the features.
        worth = tuning.unverified_worth if round_ >= tuning.assumed_rounds else 0
        sample = Sample.draw(evidence, state.folds, worth, tuning)
        if round_ == tuning.assumed_rounds:
            rounds.estimate_rate(state, sample, evidence, tuning)
        rounds.blend(state, sample, tuning, is_first=round_ == 0)
        rounds.substitute(state, evidence, setting)
        on_progress((round_ + 1) / (tuning.blind_rounds + 1) / len(shards))
    held_out = state.folds.held_out(state.beliefs, shard.trusted_at).argmax(1).cpu()
    softening = sample.softening(state.noise, state.weights, tuning)
    temperature, state = _temperature(state, sample, tuning), state.joined(setting)

    parts = []
    for number, rows in enumerate(shards):
        if number:  # later shards inherit the classifier and the noise model, and only settle their own labels
            del shard, setting, evidence
            shard = Shard.load(problem, rows, whitening, generator, storage, tuning)
            setting = _setting(shard, whitening, placeholders, tuning, generator)
            state.beliefs, state.habits = rounds.given_beliefs(state.folds, setting), Habits.unknown(setting.shard)
            state.classifier = state.classifier.mean(0).expand(len(shard.fold_ends) - 1, -1, -1, -1)
        for round_ in range(tuning.last_rounds + bool(number)):
            evidence = rounds.fit_models(state, setting, None if number else tuning.blind_rounds + round_)
            before = replace(state)
            offsets = rounds.substitute(state, evidence, setting)
        parts.append(_conclude(before, evidence, offsets, softening, setting))
        on_progress((number + 1) / len(shards))

    source_rows, *columns = (torch.cat(column) for column in zip(*parts, strict=True))
    place = _last_place_of_each(source_rows, len(problem.given))
    top_classes, top_probabilities, of_given, in_core, neighbours = (column[place] for column in columns)
    weights = state.classifier.mean((0, 1)) * temperature
    weights[placeholders, -1] = NEVER
    weight, offset = (each.cpu() for each in whitening.on_raw(weights))
    low, high = map(state.rate.quantile, INTERVAL)
    return Posterior(
        top_classes,
        top_probabilities,
        of_given,
        weight,
        offset,
        held_out,
        state.folds.bias,
        (low, high),
        placeholders.cpu(),
        in_core,
        torch.where(neighbours == OUTSIDE, torch.arange(len(neighbours))[:, None], neighbours),
    )


@torch.inference_mode()
def fit_classifier(
    features: Rows, fixed: Tensor, classes: int, device: torch.device, seed: int
) -> tuple[Tensor, Tensor]:
    """EAC's weight and bias for labels that stay as they are."""
    problem = Problem(features, fixed, classes, Trusted.sampled_from(features, fixed[:0], fixed[:0]))
    tuning, generator = Tuning(), torch.Generator().manual_seed(seed)
    whitening, shards = _split(problem, device, generator)
    shard = Shard.load(problem, shards[0], whitening, generator, choose_storage(problem, device, tuning), tuning)
    targets, penalty = Beliefs.of_labels(shard.given, 1, problem.classes), _penalty(whitening, tuning)
    weights = penalty.new_zeros(len(shard.fold_ends) - 1, 1, problem.classes, len(penalty))
    for round_ in range(tuning.blind_rounds + tuning.last_rounds):
        weights = classifier.train(weights, targets, targets.mass[:, 0], shard, penalty, round_, tuning, generator)
    weight, bias = whitening.on_raw(weights.mean((0, 1)))
    return weight.cpu(), bias.cpu()


def _split(problem: Problem, device: torch.device, generator: torch.Generator) -> tuple[Whitening, tuple[Tensor, ...]]:
    shuffled = torch.randperm(len(problem.given), generator=generator)
    untrusted = shuffled[problem.untrusted[shuffled]]
    whitening = Whitening.fit(problem.features[shuffled[:WHITENING_ROWS]].to(device))
    return whitening, untrusted.tensor_split(shard_count(len(untrusted), problem.classes))


def _penalty(whitening: Whitening, tuning: Tuning) -> Tensor:
    """Weak directions hold mostly noise, so they are penalised more. The bias is free."""
    return torch.cat([whitening.variance**-tuning.penalty_power, whitening.variance.new_zeros(1)])


def _setting(
    shard: Shard, whitening: Whitening, placeholders: Tensor, tuning: Tuning, generator: torch.Generator
) -> Setting:
    shard = replace(shard, given=shard.given.masked_fill(placeholders[shard.given], UNLABELLED))
    if opinions := shard.opinions:
        shard = replace(shard, opinions=Opinions(*(each[~placeholders[opinions.labels]] for each in opinions)))
    penalty = _penalty(whitening, tuning)
    return Setting(
        shard, Ridge.factorise(shard, whitening.variance, penalty, tuning), penalty, placeholders, tuning, generator
    )


def _temperature(state: State, sample: Sample, tuning: Tuning) -> float:
    """The scale at which EAC's classifier is calibrated by itself, as it is shipped."""
    alone = replace(sample, sources=sample.sources * sample.sources.new_tensor(Sources(1, 0, 0, 0)).view(-1, 1, 1))
    start = Sources(1.0, 0.0, 0.0, 0.0)
    mean, precision = (sample.sources.new_tensor(each) for each in (start, tuning.weight_precisions))
    return max(0.1, alone.fit_weights(state.noise, start, mean, precision).classifier)


def _conclude(
    state: State, evidence: Evidence, offsets: Tensor, softening: float, setting: Setting
) -> tuple[Tensor, ...]:
    """The shard's source rows, and a Posterior's values for each of them."""
    shard, folds = setting.shard, state.folds
    parts = [
        summarise(((logits + offsets) * softening).softmax(2)[:, 0], shard.given[rows])
        for rows, logits, _, _ in labels.judge(evidence, state.weights, state.noise, state.habits)
    ]
    classes, probabilities, of_given = (torch.cat(column) for column in zip(*parts, strict=True))
    # A verdict holds for the row's near-twins too.
    at, truth = shard.trusted_at.cpu(), folds.truth.cpu()
    classes[at] = (truth[:, None] + torch.arange(classes.shape[1])) % len(setting.placeholders)
    probabilities[at], of_given[at] = torch.eye(classes.shape[1])[0], (folds.given.cpu() == truth).float()
    neighbours = shard.own_rows[shard.neighbours.cpu()]
    in_core = screening.find_cores(shard, len(setting.placeholders)).cpu()
    return shard.source_rows, *(
        column[shard.stood_for_by] for column in (classes, probabilities, of_given, in_core, neighbours)
    )


def _last_place_of_each(source_rows: Tensor, rows: int) -> Tensor:
    inside = (source_rows != OUTSIDE).nonzero()[:, 0]
    return inside.new_zeros(rows).scatter_reduce_(0, source_rows[inside], inside, "amax")
