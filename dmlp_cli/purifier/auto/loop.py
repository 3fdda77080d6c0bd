"""The default purifier: IPC and EAC, with each row judged by models that did not see its label."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from dmlp_cli.purifier.auto import screening
from dmlp_cli.purifier.auto.calibration import ChangeModel, log_odds_of, quality_at_rate
from dmlp_cli.purifier.auto.chains import Chains
from dmlp_cli.purifier.auto.classifier import Eac
from dmlp_cli.purifier.auto.memory import choose_storage
from dmlp_cli.purifier.auto.noise import NoiseModel
from dmlp_cli.purifier.auto.rate import RATES
from dmlp_cli.purifier.auto.rounds import LAST_ROUNDS, ROUNDS, State
from dmlp_cli.purifier.auto.separation import Separation
from dmlp_cli.purifier.auto.shard import Shard, deal, groups_of, shard_count
from dmlp_cli.purifier.auto.soft_labels import SoftLabels
from dmlp_cli.purifier.auto.stacking import Sample
from dmlp_cli.purifier.constants import Constants
from dmlp_cli.purifier.problem import (
    NEVER,
    OUTSIDE,
    UNLABELLED,
    OnProgress,
    Posterior,
    Problem,
    Rows,
    Trusted,
    Validation,
    summarise,
)
from dmlp_cli.purifier.whitening import WHITENING_ROWS, Whitening
from dmlp_cli.tensors import CPU

ROWS_FOR_A_RATE = 2048


def purify_auto(
    problem: Problem,
    device: torch.device = CPU,
    seed: int = 0,
    constants: Constants = Constants(),
    on_progress: OnProgress = lambda done: None,
) -> Posterior:
    storage, generator = choose_storage(problem, device), torch.Generator().manual_seed(seed)
    whitening, shards = _split(problem, device, generator)
    shard = Shard.load(problem, shards[0][0], whitening, generator, storage, constants)
    placeholders = screening.find_placeholders(problem, shard)
    unfair_because = screening.unfair_because(problem.trusted, shard, problem.classes)
    shard = _without(placeholders, shard)
    chains = Chains.deal(problem.trusted, shard, not unfair_because, generator)
    start = torch.zeros(len(chains), problem.classes, shard.stored.shape[1], device=device)
    state = State(problem, shard, chains, placeholders, Eac(shard, start, ROUNDS + LAST_ROUNDS, generator))

    separation = Separation(problem.classes)
    for round_ in range(ROUNDS):
        state.fit_scorers()
        sample = state.stack(round_)
        state.substitute(separation if round_ == 0 else None)
        on_progress((round_ + 1) / (ROUNDS + 1) / len(shards))
    confidence, guesses = state.labels.blind(chains, shard.trusted_at).cpu().max(1)
    label_of = state.meant.cpu().argsort().mode(0).values[problem.trusted.labels]
    given = torch.where(problem.trusted.rows == OUTSIDE, label_of, problem.trusted_given)
    temperature = sample.temperature(state.noise, state.weights)
    low, high = state.rate.interval
    changes = ChangeModel(constants, low / high).fitted(sample, state.noise, state.weights)
    scale = _scale_of_eac(sample, state.noise)
    state.join_chains()

    parts: list[tuple[Tensor, ...]] = []
    for number, (fitted, unfitted) in enumerate(shards):
        if number:  # later shards inherit the classifier and the noise model, and only settle their own labels
            shard = _without(placeholders, Shard.load(problem, fitted, whitening, generator, storage, constants))
            state.take(shard, Eac(shard, state.eac.weights.mean(0), 0, generator))
        for _ in range(LAST_ROUNDS + bool(number)):
            state.fit_scorers()
            state.substitute()
        parts += _conclude(state, unfitted, temperature, changes)
        on_progress((number + 1) / len(shards))

    rows, *columns = (torch.cat(column) for column in zip(*parts, strict=True))
    inside = (rows != OUTSIDE).nonzero()[:, 0]
    place = inside.new_zeros(len(problem.given)).scatter_reduce_(0, rows[inside], inside, "amax")
    top_classes, top_probabilities, of_given, of_change, agreement, neighbours = (each[place] for each in columns)
    is_counted = (problem.fitted_given != UNLABELLED) & ~placeholders.cpu()[problem.given]
    weights = state.eac.weights.mean((0, 1)) * scale
    weights[placeholders, -1] = NEVER
    weight, bias = (each.cpu() for each in whitening.on_raw(weights))
    return Posterior(
        top_classes,
        top_probabilities,
        of_given,
        weight,
        bias,
        Validation(guesses, confidence, given, unfair_because),
        of_change,
        quality_at_rate(agreement, is_counted, state.wide_rate.mean),
        state.wide_rate.interval,
        placeholders.cpu(),
        separation.in_standard_errors(),
        torch.where(neighbours == OUTSIDE, torch.arange(len(neighbours))[:, None], neighbours),
        tuple(state.weights.tolist()),
    ).pin(problem.trusted.rows, problem.trusted.labels)


@torch.inference_mode()
def fit_classifier(
    features: Rows, labels: Tensor, classes: int, device: torch.device, seed: int, row_weights: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """EAC's weight and bias for labels that stay as they are."""
    problem = Problem(features, labels, classes, Trusted.sampled_from(features, labels[:0], labels[:0]))
    constants, generator = Constants(), torch.Generator().manual_seed(seed)
    whitening, shards = _split(problem, device, generator)
    shard = Shard.load(problem, shards[0][0], whitening, generator, choose_storage(problem, device), constants)
    targets, passes = SoftLabels.of_labels(shard.given, 1, classes), ROUNDS + LAST_ROUNDS
    eac = Eac(shard, torch.zeros(1, classes, shard.stored.shape[1], device=device), passes, generator)
    for _ in range(passes):
        eac.train(targets, targets.mass[:, 0] if row_weights is None else row_weights[None, shard.rows].to(device))
    weight, bias = whitening.on_raw(eac.weights.mean((0, 1)))
    return weight.cpu(), bias.cpu()


def _split(
    problem: Problem, device: torch.device, generator: torch.Generator
) -> tuple[Whitening, list[tuple[Tensor, Tensor]]]:
    """The whitening, and each shard's untrusted rows: those that are fitted, and the others."""
    fitted, is_open = problem.fitted.nonzero()[:, 0], problem.fitted & problem.untrusted
    drawn = fitted[torch.randperm(len(fitted), generator=generator)[:WHITENING_ROWS]]
    count = shard_count(int(is_open.sum()), problem.classes)
    shard_of = deal(groups_of(problem), count, generator) if count > 1 else torch.zeros_like(problem.given)
    shards = [[(rows & (shard_of == at)).nonzero()[:, 0] for rows in (is_open, ~problem.fitted)] for at in range(count)]
    shards.sort(key=lambda shard: -len(shard[0]))
    return Whitening.fit(problem.features[drawn].to(device)), [(own, others) for own, others in shards]


def _without(placeholders: Tensor, shard: Shard) -> Shard:
    own = shard.annotations and shard.annotations.keeping(~placeholders[shard.annotations.labels])
    return replace(shard, given=shard.given.masked_fill(placeholders[shard.given], UNLABELLED), annotations=own)


def _scale_of_eac(sample: Sample, noise: NoiseModel) -> float:
    """The classifier is shipped by itself, so it is stacked by itself."""
    one = sample.scores.new_ones(1)
    return max(0.1, float(replace(sample, scores=sample.scores[:1]).fit(noise, one, one, one / 3)))


def _conclude(state: State, unfitted: Tensor, temperature: float, changes: ChangeModel) -> Iterator[tuple[Tensor, ...]]:
    """For each batch of the shard's rows, fitted or not: their numbers, and a Posterior's values."""
    shard, problem, (noise, state.annotators) = state.shard, state.problem, state.used
    given = problem.given.masked_fill(state.placeholders.cpu()[problem.given], UNLABELLED)
    for batches, own_noise in (
        (shard.batches(problem.classes), noise),
        (shard.unfitted_batches(problem, unfitted), _at_own_rate(state, noise, given, unfitted)),
    ):
        for batch in batches:
            labels = given[batch.rows].to(shard.device) if batch.places is None else shard.given[batch.places]
            predicted = state.predict(batch, scores := list(state.scores(batch)))
            logits = (state.posterior_logits(batch, predicted, labels, own_noise) + state.adjustment)[:, 0]
            weighted = torch.stack([own[:, 0] * weight for own, weight in scores] or [0 * logits])
            of_change = changes.log_odds(logits, weighted, labels).sigmoid()
            agreement = torch.stack(
                [log_odds_of(each, labels.clamp(min=0)) for each in (logits, predicted.logits[:, 0])], 1
            )
            soft_labels = summarise((logits / temperature).softmax(1), labels)
            yield batch.rows, *soft_labels, of_change.cpu(), agreement.cpu(), shard.rows[batch.neighbours.cpu()]


def _at_own_rate(state: State, noise: NoiseModel, given: Tensor, rows: Tensor) -> NoiseModel:
    """At the likeliest noise rate of these rows, since a test set is often cleaner than the rest."""
    rows = rows[given[rows] != UNLABELLED]
    batches = state.shard.unfitted_batches(state.problem, rows[:: 1 + len(rows) // ROWS_FOR_A_RATE])
    drawn = [(batch, state.predict(batch), given[batch.rows].to(state.shard.device)) for batch in batches]

    def likelihood(model: NoiseModel) -> float:
        return sum(float(state.posterior_logits(*each, model).logsumexp(2).sum()) for each in drawn)

    models = (noise.at_rate(rate, state.shares) for rate in RATES[4:80:4].tolist())
    return max(models, key=likelihood) if drawn else noise
