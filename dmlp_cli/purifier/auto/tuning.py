"""The default purifier's tuned constants. All were chosen on the CIFAR cases of docs/benchmarks.md, at seed 0."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    """The purifier's parts. Users set none of them; the ablation switches them off."""

    rounds: int = 10
    ipc: bool = True
    eac: bool = True
    noise_model: bool = True
    """Off, labels become the classifier's predictions, as in equation 11 of the paper."""
    votes: bool = True
    balance: bool = True
    sharpness: float = 2.0


CHAINS = 3
CLASSES_KEPT = 6
ROUNDS_ON_LATER_SHARDS = 3
NEIGHBOURS, VOTE_FLOOR = 5, 0.02

# EAC.
BATCH, FEWEST_STEPS, MOMENTUM = 2048, 16, 0.8
# The peak rate is the least of these: for each class, overall, and for each row of a batch over the width.
RATE_PER_CLASS, HIGHEST_RATE, RATE_PER_ROW = 0.3, 20.0, 6
# Ridge penalties. An axis of variance v is penalised in proportion to v ** -PENALTY_POWER.
PENALTY_POWER, EAC_PENALTY, IPC_PENALTY = 1.5, 0.25, 2.0

# The prior on the weights of the classifier, the IPC step, the given label and the neighbours' votes.
BLEND_MEAN = (0.85, 0.0, 1.0, 0.3)
BLEND_PRECISION = (5.0, 200.0, 12.0, 12.0)
# The first IPC step may have whole classes to put right. Later large ones only memorise the trusted rows.
FIRST_BLEND_PRECISION = (2.0, 1.0, 5.0, 5.0)
# Targeted rows are the hard ones. At full weight they would make every row look doubtful.
TARGETED_WEIGHT = 0.3

# Few trusted rows.
FEWEST_ROWS_FOR_SHARES, FEWEST_ROWS_FOR_EM = 20, 30
ANCHOR_SHARE = 0.1
# Cohen's kappa between a row's class and its nearest neighbour's.
LEAST_CLUSTERING = 0.4

# Rows like no class.
STRAY_BELOW, MOST_STRAYS = 0.48, 0.15
