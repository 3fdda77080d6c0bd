"""The tuned constants of the default purifier and of the decision. docs/purifier.md has the formulas."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Constants:
    """Users set none of these. The ablation switches a part off by giving it no weight."""

    sharpness: float = 2.5
    """The power that soft labels are raised to before a scorer is fitted to them."""
    trusted_weight: float = 2.5
    """Of a trusted row in EAC's loss."""
    targeted_weight: float = 0.15
    """Of a trusted row that was not randomly sampled, in IPC's loss and in stacking."""

    # The scorers.
    knn_sharpness: float = 25.0
    hub_discount: float = 0.7
    """A neighbour's weight is exp(knn_sharpness * (cosine - hub_discount * its mean cosine to its own neighbours))."""
    eac_penalty: float = 0.05
    penalty_power: float = 1.5
    """EAC and IPC's step penalise an axis of variance v in proportion to v ** -penalty_power."""
    ridge_penalty: float = 0.3
    ipc_penalty: float = 2.0
    sure_mistakes: float = 0.008
    """The scorers' error rate on the rows that they are surest of. No prediction is surer than this allows."""

    # Stacking: a Gaussian prior on each scorer's weight.
    eac_weight: float = 0.4
    ridge_weight: float = 7.0
    knn_weight: float = 0.5
    stored_weight: float = 0.5
    stacking_spread: float = 0.4
    """The prior's standard deviation, as a share of its mean. It grows with the root of the trusted rows' weight."""
    ipc_spread: float = 0.7
    """The same for IPC's step, whose mean is 0."""
    unverified_weight: float = 600.0
    """All the unverified rows together count as this many rows, since the noise model is never quite right."""

    # The noise model.
    assumed_rate: float = 0.3
    """The noise rate of the first rounds, or twice the share of neighbours whose labels differ if that is less."""
    anchor_power: float = 0.25
    """A row shows how its predicted class is mislabelled with the weight p ** (anchor_power * sqrt(rows per class))."""
    hardness: float = 0.15
    """The odds of a wrong label follow (1 - p) ** hardness. A random sample can move it from 0 to twice this."""

    # The class prior.
    given_pull: float = 0.25
    """How far it moves toward the given labels' shares, unless a random sample says otherwise."""
    pull_precision: float = 1.0
    pull_chance: float = 4.0
    """The fitted pulls have this prior precision, and must explain more than this much of the chi-squared misfit."""
    prior_spread: float = 0.12
    """How far a class's share may be off after the pulls, as a share of itself."""

    # The noise rate.
    error_power: float = 1.4
    error_spread: float = 0.2
    """The scorers' error rate is log-normal around their disagreement ** error_power, both as shares of guessing's."""
    worst_error: float = 0.4
    """On their least sure rows, their error rate is at least this share of the way from its mean to guessing's."""
    noise_slope: float = 1.2
    """The most that the noise rate rises from the middle row to the hardest, as a share of itself."""
    hidden_noise: float = 0.2
    """At a slope of 1, the share of wrong labels that the scorers learn to agree with."""
    curve_weight: float = 8.0
    """The most events that one level of the curve counts as."""

    # The log-odds that a change is right. Trusted rows adjust their scale and intercept.
    change_posterior: float = 0.2
    """Times the posterior's log-odds."""
    change_margin: float = 0.36
    """Times the sum of the scorers' weighted margins."""
    change_certainty: float = 1.4
    """Times the low end of the noise rate's interval, as a share of the high end."""
    change_doubt: float = 1.15
    """Subtracted."""

    # Tests and the decision.
    significance: float = 3.0
    """In standard errors: for separation, for placeholders, and for the test of the trusted sample."""
    placeholder_cohesion: float = 0.2
    """A label is a placeholder if its rows cluster less than this share as much as the median class's."""
    verdict_prior: float = 2.5
    """What the features say of a change from one class to another counts as this many verdicts on it."""
    least_distinctness: float = 0.3
    """A row keeps its label if its class is less likely than this to be distinct from the predicted one."""
    least_support: float = 0.65
    least_confidence: float = 0.8
    """A label is changed unasked only if changes of its kind have this support, and its own has this confidence."""
    least_doubt: float = 0.2
    """A label is flagged only if it is at least this likely to be wrong."""
    outlier_quality: float = 0.2
    """An outlier's label quality is multiplied by this, and divided by its outlier score."""
    review_weight: float = 0.5
    """A changed row that waits for review trains with this times its confidence."""
    most_leaks_dropped: float = 0.25
    """Of the training rows."""
