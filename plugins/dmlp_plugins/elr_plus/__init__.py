from dataclasses import dataclass

from dmlp_cli.plugin import MethodSpec, check_range, hookimpl, option


@dataclass(frozen=True)
class Options:
    strength: float = option(3.0, "The weight of the early-learning term (lambda).")
    target_momentum: float = option(0.7, "How much of each target is kept at an update (beta).")
    ramp_share: float = option(0.0, "The share of the run over which the early-learning term ramps up.")
    mix_alpha: float = option(1.0, "MixUp's Beta concentration. A run of under 10,000 steps uses less.")

    def __post_init__(self) -> None:
        check_range(self, "target_momentum", "ramp_share", low=0, high=1)
        check_range(self, "strength", low=0)
        check_range(self, "mix_alpha", above=0)


@hookimpl
def dmlp_methods() -> list[MethodSpec]:
    summary = "Two networks regularised toward their early predictions (Liu et al., 2020)."
    return [MethodSpec("elr-plus", summary, f"{__name__}.method:ELRPlus", Options)]
