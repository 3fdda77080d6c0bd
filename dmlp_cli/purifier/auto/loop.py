"""The default purifier: IPC and EAC, with the noise model and step sizes fitted to the data."""

from dataclasses import replace

import torch
from torch import Tensor

from dmlp_cli.errors import DmlpError, gigabytes
from dmlp_cli.hardware import free_memory
from dmlp_cli.purifier.auto import classifier, correction, labels, noise, noise_step
from dmlp_cli.purifier.auto.beliefs import Beliefs
from dmlp_cli.purifier.auto.folds import Folds
from dmlp_cli.purifier.auto.shard import Shard, shard_count
from dmlp_cli.purifier.auto.state import State, Weights
from dmlp_cli.purifier.auto.tuning import BATCH, BLEND_MEAN, CHAINS, CLASSES_KEPT, ROUNDS_ON_LATER_SHARDS, Recipe
from dmlp_cli.purifier.auto.typicality import find_strays
from dmlp_cli.purifier.problem import OUTSIDE, OnProgress, Posterior, Problem, summarise
from dmlp_cli.purifier.whitening import MAX_WIDTH, SEARCH_WIDTH, Whitening

CPU = torch.device("cpu")
WHITENING_ROWS = 1 << 14


def purify_auto(
    problem: Problem,
    device: torch.device = CPU,
    seed: int = 0,
    recipe: Recipe = Recipe(),
    on_progress: OnProgress = lambda done: None,
) -> Posterior:
    storage, generator = _choose_storage(problem, device), torch.Generator().manual_seed(seed)
    whitening, folds, state, shards = _prepare(problem, device, generator)
    source_rows, parts, strays = [], [], []
    for number, rows in enumerate(shards):
        shard = Shard.load(problem, rows, whitening, generator, storage)
        state.beliefs = folds.pinned(Beliefs.of_labels(shard.given, CHAINS, problem.classes), shard)
        # Later shards inherit the classifier and the noise model, and only settle their own labels.
        first_round = max(0, recipe.rounds - ROUNDS_ON_LATER_SHARDS) if number else 0
        for round_ in range(first_round, recipe.rounds):
            if round_ > first_round:
                state.log_noise = noise_step.refit(state, folds, shard)
            if recipe.eac and number == 0:
                state.classifier = classifier.train(state, folds, shard, recipe, round_, generator)
            _correct(state, folds, shard, recipe, is_first=round_ == 0)
            _substitute(state, folds, shard, recipe)
            on_progress((number + (round_ + 1) / recipe.rounds) / len(shards))
        parts += [
            summarise(logits.softmax(2).mean(1), shard.given[part]) for part, logits in state.logits(shard, recipe)
        ]
        source_rows.append(shard.source_rows)
        strays.append(find_strays(shard, state.beliefs.classes[0, 0], problem.classes).cpu())
        held_out = folds.held_out(state.beliefs, shard).argmax(1).cpu()
        too_weak = noise_step.features_are_too_weak(state, folds, shard)
        weight, bias = whitening.on_raw(classifier.calibrated(state, folds, shard))
        del shard  # before the next one is loaded

    place = _last_place_of_each(torch.cat(source_rows), len(problem.given))
    top_classes, top_probabilities, of_given = (torch.cat(column)[place] for column in zip(*parts, strict=True))
    return Posterior(
        top_classes, top_probabilities, of_given, torch.cat(strays)[place], weight.cpu(), bias.cpu(), held_out, too_weak
    ).pin(problem.trusted)


def fit_classifier(problem: Problem, fixed: Tensor, device: torch.device, seed: int) -> tuple[Tensor, Tensor]:
    """EAC's weight and bias for labels that stay as they are."""
    problem, recipe, generator = replace(problem, given=fixed), Recipe(), torch.Generator().manual_seed(seed)
    whitening, folds, state, shards = _prepare(problem, device, generator)
    shard = Shard.load(problem, shards[0], whitening, generator, _choose_storage(problem, device))
    state.beliefs = folds.pinned(Beliefs.of_labels(shard.given, CHAINS, problem.classes), shard)
    for round_ in range(recipe.rounds):
        state.classifier = classifier.train(state, folds, shard, recipe, round_, generator)
    weight, bias = whitening.on_raw(classifier.calibrated(state, folds, shard))
    return weight.cpu(), bias.cpu()


def _correct(state: State, folds: Folds, shard: Shard, recipe: Recipe, is_first: bool) -> None:
    step = torch.zeros_like(state.classifier)
    if len(folds.truth):
        step = correction.direction(state, folds, shard) if recipe.ipc else step
        state.weights = correction.weigh(state, folds, shard, step, recipe, is_first)
    state.labeller = state.weights.classifier[..., None] * state.classifier + state.weights.ipc_step[..., None] * step


def _substitute(state: State, folds: Folds, shard: Shard, recipe: Recipe) -> None:
    beliefs = labels.posterior(state, shard, recipe)
    if recipe.balance:
        beliefs, offsets = labels.balance(beliefs, folds, shard)
        state.labeller[..., -1] += offsets
    state.beliefs = folds.pinned(beliefs, shard)


def _prepare(
    problem: Problem, device: torch.device, generator: torch.Generator
) -> tuple[Whitening, Folds, State, tuple[Tensor, ...]]:
    shuffled = torch.randperm(len(problem.given), generator=generator)
    whitening = Whitening.fit(problem.features[shuffled[:WHITENING_ROWS]].to(device))
    folds, untrusted = Folds.deal(problem, whitening, generator), shuffled[problem.untrusted[shuffled]]
    blank = torch.zeros(CHAINS, problem.classes, len(folds.penalty), device=device)
    verified = Beliefs(folds.truth.expand(CHAINS, 1, -1), folds.sees_fairly[:, None].float(), problem.classes)
    log_noise = noise.log_transition(verified.counts_by_given(problem.trusted_given.to(device)))
    state = State(blank, blank, Weights.of(blank.new_tensor(BLEND_MEAN).repeat(CHAINS, 1)), log_noise, verified)
    return whitening, folds, state, untrusted.tensor_split(shard_count(len(untrusted), problem.classes))


def _last_place_of_each(source_rows: Tensor, rows: int) -> Tensor:
    inside = (source_rows != OUTSIDE).nonzero()[:, 0]
    return inside.new_zeros(rows).scatter_reduce_(0, source_rows[inside], inside, "amax")


def _choose_storage(problem: Problem, device: torch.device) -> torch.device:
    """Where a whitened shard goes. Refuses a job that cannot fit, before any work is done."""
    (rows, width), classes, trusted = problem.features.shape, problem.classes, len(problem.trusted)
    shard_rows, kept_width = rows // shard_count(rows, classes) + trusted, min(width, MAX_WIDTH)
    stored = 2 * shard_rows * kept_width
    whitening = 16 * min(rows, WHITENING_ROWS) * width + 40 * min(rows, width) ** 2
    per_class = CHAINS * (20 * classes + 16 * BATCH + 24 * kept_width + 20 * trusted)
    per_row = 40 * CHAINS * CLASSES_KEPT + 4 * min(width, SEARCH_WIDTH)
    working = whitening + classes * per_class + shard_rows * per_row
    storage = device if working + stored < 0.8 * free_memory(device) else CPU
    needs = {device: working}
    needs[storage] = needs.get(storage, 0) + stored
    for place, needed in needs.items():
        if needed > (free := free_memory(place)):
            raise DmlpError(
                f"{rows:,} rows of width {width:,} in {classes:,} classes need about {gigabytes(needed)} of "
                f"{place.type.upper()} memory, and {gigabytes(free)} is free. Use a larger machine or fewer classes."
            )
    return storage
