"""What the chains have learned so far."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from dmlp_cli.purifier.auto.beliefs import Ballots, Beliefs
from dmlp_cli.purifier.auto.shard import Shard
from dmlp_cli.purifier.auto.tuning import CHAINS, Recipe
from dmlp_cli.tensors import chunks


class Weights(NamedTuple):
    """How much each source of evidence counts. Each is (chains, 1)."""

    classifier: Tensor
    ipc_step: Tensor
    given_label: Tensor
    votes: Tensor

    @classmethod
    def of(cls, by_chain: Tensor) -> "Weights":
        return cls(*by_chain.split(1, dim=1))


@dataclass
class State:
    classifier: Tensor
    """(chains, classes, width + 1)."""
    labeller: Tensor
    """The classifier and the IPC step, weighted."""
    weights: Weights
    log_noise: Tensor
    beliefs: Beliefs

    def logits(self, shard: Shard, recipe: Recipe) -> Iterator[tuple[slice, Tensor]]:
        """Each part of the shard with its (rows, chains, classes) logits."""
        labeller, ballots = self.labeller.flatten(0, 1).to(shard.dtype), Ballots(self.beliefs)
        label_evidence = self.log_noise * (self.weights.given_label * recipe.noise_model)
        for part in chunks(len(shard), CHAINS * self.beliefs.class_count, labeller.device):
            logits = label_evidence.index_select(0, shard.given[part] % len(label_evidence))
            logits += (shard.features(part) @ labeller.T).float().view_as(logits)
            yield part, logits.addcmul_(ballots.evidence(shard.neighbours[part]), self.weights.votes * recipe.votes)
