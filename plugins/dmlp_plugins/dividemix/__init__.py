from dataclasses import dataclass

from dmlp_cli.plugin import MethodSpec, check_range, hookimpl, option


@dataclass(frozen=True)
class Options:
    warm_up_share: float = option(0.1, "The share of the epochs trained with plain cross-entropy; at least one epoch.")
    clean_threshold: float = option(0.5, "A row keeps its label if it is clean with more than this probability.")
    sure_share: float | None = option(
        None,
        "The share of each class that always counts as clean. The default follows the noise rate; 0 is as published.",
    )
    lambda_u: float | None = option(
        None, "The weight of the unlabelled loss. The default follows the estimated noise rate."
    )
    mix_alpha: float = option(4.0, "MixUp's Beta concentration. A run of under 10,000 steps uses less.")
    temperature: float = option(0.5, "Sharpens the guessed labels.")
    confidence_penalty: bool = option(False, "Penalise confidence in the warm-up, as suits noise between look-alikes.")

    def __post_init__(self) -> None:
        check_range(self, "warm_up_share", "clean_threshold", "sure_share", low=0, high=1)
        check_range(self, "lambda_u", low=0)
        check_range(self, "mix_alpha", "temperature", above=0)


@hookimpl
def dmlp_methods() -> list[MethodSpec]:
    summary = "Two networks split the rows for each other and train with MixMatch (Li et al., 2020)."
    return [MethodSpec("dividemix", summary, f"{__name__}.method:DivideMix", Options)]
