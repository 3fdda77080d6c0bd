"""Cross-entropy toward a mix of the purified label and the network's own posterior, given the given label."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize, one_hot

from dmlp_cli.plugin import Method, Run, Supervision
from dmlp_plugins.refine import Options

SMOOTHING = 2.0


def label_chances(given: Supervision) -> Tensor:
    """(given label, class): P(given label | class) as the purifier found it. The last row, for none, is flat."""
    size = given.classes
    counts = torch.full((size + 1, size), SMOOTHING / size, device=given.labels.device)
    rows = given.given_labels[:, None].expand_as(given.likeliest)
    counts.index_put_((rows, given.likeliest), given.probabilities, accumulate=True)
    return torch.cat([normalize(counts[:-1], p=1, dim=0), counts.new_ones(1, size)])


class Refine(Method):
    options: Options

    def __init__(self, options: Options, run: Run) -> None:
        super().__init__(options, run)
        self.learner, given = run.learner(), run.supervision
        self.log_chances = label_chances(given).log()
        # A label that a person has set, or that no purifier has judged, stays as it is.
        self.own_share = options.own_share * (~given.trusted & (given.probabilities[:, 0] < 1))

    def train_epoch(self) -> None:
        run, given = self.run, self.run.supervision
        for rows in run.batches():
            logits = self.learner(run.images(rows))
            own = (logits.detach() + self.log_chances[given.given_labels[rows]]).softmax(1)
            targets = one_hot(given.labels[rows], given.classes).float().lerp(own, self.own_share[rows, None])
            loss = given.mean(cross_entropy(logits, targets, reduction="none"), rows)
            self.learner.update(loss)
            run.record(loss=loss)
