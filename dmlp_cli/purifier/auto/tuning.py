"""Every tuned constant of the default purifier. docs/purifier.md names the sets that they were chosen on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """Users set none of these. The ablation switches parts off by giving them no weight."""

    # The schedule. Chosen on the photo sets and the CIFAR cases.
    assumed_rounds: int = 2
    """Rounds under an assumed noise rate, before it is estimated."""
    blind_rounds: int = 5
    """Rounds, those included, in which each chain is blind to a fold of the trusted labels."""
    last_rounds: int = 2
    sharpness: float = 2.5
    """The power that soft labels are raised to before a model is fitted to them."""

    # Neighbours and near-twins. Chosen on the photo sets.
    neighbours: int = 10
    vote_sharpness: float = 25.0
    """A neighbour's vote is in proportion to exp(this * cosine)."""
    hub_discount: float = 0.7
    """This share of its mean cosine to its own neighbours is taken off, so that rows near everything count less."""
    vote_floor: float = 0.005
    twin_distance: float = 0.12
    """As a share of the cosine distance at which unrelated rows meet."""

    # EAC. The step sizes were chosen on the CIFAR cases, and the penalty on both.
    most_folds: int = 5
    batch: int = 2048
    fewest_steps: int = 16
    momentum: float = 0.8
    rate_per_class: float = 0.35
    highest_rate: float = 20.0
    rate_per_row: float = 6.0
    eac_penalty: float = 0.05
    penalty_power: float = 1.5
    """An axis of variance v is penalised in proportion to v ** -this."""

    trusted_worth: float = 2.5
    """A trusted row counts as this many in training."""

    # The ridge regression, chosen on the photo sets, and IPC's step, on the CIFAR cases.
    ridge_penalty: float = 0.3
    levelling: float = 0.6
    """A class's scores are divided by its rows' mean score to this power, up to `most_levelling` times the usual."""
    most_levelling: float = 3.3
    ipc_penalty: float = 2.0
    size_damping: float = 0.1
    """How much of a class's log share is taken off its logit, so that a class that grows does not attract more."""

    # The blend: a Gaussian prior on the weights of EAC, the ridge regression, the votes and the IPC step. Both.
    weight_means: tuple[float, ...] = (0.6, 5.0, 0.5, 0.0)
    weight_precisions: tuple[float, ...] = (12.0, 0.3, 10.0, 200.0)
    first_precisions: tuple[float, ...] = (2.0, 0.05, 2.0, 0.3)
    """The first IPC step may have whole classes to put right. Later large ones only memorise the trusted rows."""
    unverified_worth: float = 300.0
    """All the unverified rows together count as this many rows, since the noise model is never quite right."""
    targeted_worth: float = 0.15
    """Targeted rows are the hard ones. At full weight they would make every row look doubtful."""
    tempering_precision: float = 30.0
    """Of the prior that the features and the given label each count once, as independent evidence would."""
    softening_spread: float = 0.12
    """Of the prior that the final logits need no scaling for confidence to match accuracy."""

    # The noise model. Chosen on the photo sets.
    noise_model: bool = True
    """Off, labels become the predictions, as in equation 11 of the paper."""
    assumed_rate: float = 0.3
    rate_per_disagreement: float = 2.0
    """The assumed rate is at most this many times the share of neighbours whose given labels differ."""
    anchor_power: float = 5.0
    """A row shows how its predicted class is mislabelled, weighted by the prediction's probability to this power."""
    anchor_rows: float = 400.0
    """That is for classes of this many rows. The power grows with the square root of their size."""
    destination_power: float = 0.75
    """Those rows include the classifier's own confusions, so where wrong labels go is flattened by this power."""
    hardness: float = 0.15
    """The odds of a wrong label follow (1 - the true class's probability) to this power."""
    hardness_spread: float = 0.1

    # The classes' shares. Both.
    balance: bool = True
    usual_pull: float = 0.5
    """How far they move toward the given labels' shares, unless trusted rows say otherwise."""
    pull_precision: float = 2.5
    drift: float = 0.12
    """How far a class's share may be off, beyond that, as a share of itself."""

    # The noise rate. Chosen on the photo sets, and on small CIFAR sets with weak features.
    shapeless_calls: float = 0.205
    """The share of close calls where rows form no clusters. It is lower with few classes, by the next at two."""
    fewer_for_two: float = 0.047
    shapeless_above: float = 0.8
    split_above: float = 0.45
    useless_above: float = 0.45
    """Past these shares of that, and of guessing's split calls, it may make this share of guessing's errors or more."""
    errors_per_split: float = 0.6
    errors_if_shapeless: float = 0.19
    """Its usual error rate there. That falls with the share of close calls, to `error_power`."""
    error_power: float = 1.7
    error_spread: float = 0.3
    """Of the log of that error rate."""
    sure_mistakes: float = 0.008
    """Its error rate on the rows that it is surest of."""
    noise_slopes: tuple[float, ...] = (0.1, 0.6, 1.1)
    """How much the noise rate may rise from the middle row to the hardest, as a share of itself."""
    hidden_noise: float = 0.2
    """At a slope of 1, the share of wrong labels that the classifier learns to agree with."""
    curve_worth: float = 80.0
    caution: float = 2.0
    """The rate that is acted on shrinks by the chance that the data is clean, to this power."""
    clean_odds: float = 0.3
    """The prior odds that a data set has no wrong labels at all."""

    # The check of held-out rows. Chosen on the photo sets and the magnetic tiles.
    held_out_classifier: float = 0.8
    held_out_votes: float = 0.4
    """Fitted to the held-out labels instead, these two would soften until no label looked wrong."""

    # Annotators and suppliers. Chosen on LabelMe and on CIFAR-10N's workers.
    opinion_overlap: float = 0.1
    """People err on the same rows, so n opinions count as n ** (1 - this) independent ones."""
    further_overlap: float = 0.6
    full_lead: float = 0.02
    """That much more, where the features foretell this share more of the votes than other votes do."""
    lead_prior: float = 400.0
    """That is measured for each annotator, starting from everyone's as if over this many votes."""
    evening: float = 4.5
    evening_power: float = 3.0
    """There, how far the classes' sizes are evened out, times (the votes' error rate / their spread) to this power."""
    rounds_for_votes: int = 8
    """Further blind rounds, since annotators' habits settle slowly."""
    source_prior: float = 1.5
    """A source's error rate starts from the shared one, as if that had been seen over this many mistakes."""
