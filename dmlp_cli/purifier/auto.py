"""The default purifier: IPC and EAC, with the noise model and step sizes fitted to the data."""

from dataclasses import replace

import torch
from torch import Tensor

from dmlp_cli.errors import DmlpError, gigabytes
from dmlp_cli.hardware import free_memory
from dmlp_cli.purifier.chains import BATCH, CHAINS, CLASSES_KEPT, Chains, Recipe
from dmlp_cli.purifier.problem import OUTSIDE, OnProgress, Posterior, Problem, summarise
from dmlp_cli.purifier.shard import Shard, shard_count
from dmlp_cli.purifier.typicality import find_strays
from dmlp_cli.purifier.whitening import MAX_WIDTH, SEARCH_WIDTH, Whitening

CPU = torch.device("cpu")
WHITENING_ROWS = 1 << 14
ROUNDS_ON_LATER_SHARDS = 3


def purify_auto(
    problem: Problem,
    device: torch.device = CPU,
    seed: int = 0,
    recipe: Recipe = Recipe(),
    on_progress: OnProgress = lambda done: None,
) -> Posterior:
    storage = _choose_storage(problem, device)
    generator = torch.Generator().manual_seed(seed)
    shuffled = torch.randperm(len(problem.given), generator=generator)
    whitening = Whitening.fit(problem.features[shuffled[:WHITENING_ROWS]].to(device))
    chains = Chains(problem, whitening, recipe, generator)
    untrusted = shuffled[problem.untrusted[shuffled]]
    shards = untrusted.tensor_split(shard_count(len(untrusted), problem.classes))

    source_rows, parts, strays = [], [], []
    for number, rows in enumerate(shards):
        chains.start_on(Shard.load(problem, rows, whitening, generator, storage))
        # Later shards inherit the classifier and the noise model, and only settle their own labels.
        first_round = max(0, recipe.rounds - ROUNDS_ON_LATER_SHARDS) if number else 0
        for round_ in range(first_round, recipe.rounds):
            if round_ > first_round:
                chains.update_noise_model()
            if recipe.eac and number == 0:
                chains.train_classifier(round_ / recipe.rounds, (round_ + 1) / recipe.rounds)
            chains.correct_with_trusted(is_first=round_ == 0)
            chains.update_labels()
            on_progress((number + (round_ + 1) / recipe.rounds) / len(shards))
        given = chains.shard.given
        parts += [summarise(logits.softmax(2).mean(1), given[part]) for part, logits in chains.logits()]
        source_rows.append(chains.shard.source_rows)
        strays.append(find_strays(chains.shard, chains.beliefs.classes[0, 0], problem.classes).cpu())
        held_out = chains.held_out(chains.beliefs).argmax(1).cpu()
        too_weak = chains.features_are_too_weak()
        classifier = chains.calibrated_classifier()
        del chains.shard  # before the next one is loaded

    place = _last_place_of_each(torch.cat(source_rows), len(problem.given))
    top_classes, top_probabilities, of_given = (torch.cat(column)[place] for column in zip(*parts, strict=True))
    weight, bias = whitening.on_raw(classifier)
    return Posterior(
        top_classes, top_probabilities, of_given, torch.cat(strays)[place], weight.cpu(), bias.cpu(), held_out, too_weak
    ).pin(problem.trusted)


def fit_classifier(problem: Problem, labels: Tensor, device: torch.device, seed: int) -> tuple[Tensor, Tensor]:
    """EAC's weight and bias for labels that stay as they are."""
    problem, recipe, generator = replace(problem, given=labels), Recipe(), torch.Generator().manual_seed(seed)
    shuffled = torch.randperm(len(labels), generator=generator)
    whitening = Whitening.fit(problem.features[shuffled[:WHITENING_ROWS]].to(device))
    chains, untrusted = Chains(problem, whitening, recipe, generator), shuffled[problem.untrusted[shuffled]]
    rows = untrusted.tensor_split(shard_count(len(untrusted), problem.classes))[0]
    chains.start_on(Shard.load(problem, rows, whitening, generator, _choose_storage(problem, device)))
    for round_ in range(recipe.rounds):
        chains.train_classifier(round_ / recipe.rounds, (round_ + 1) / recipe.rounds)
    weight, bias = whitening.on_raw(chains.calibrated_classifier())
    return weight.cpu(), bias.cpu()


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
