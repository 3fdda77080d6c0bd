from dataclasses import dataclass

from dmlp_cli.plugin import MethodSpec, check_range, hookimpl, option


@dataclass(frozen=True)
class Options:
    forget_rate: float | None = option(
        None, "The share of each batch to drop. The default is the estimated noise rate."
    )
    ramp_share: float = option(0.1, "The share of the run over which the forget rate rises from 0.")

    def __post_init__(self) -> None:
        check_range(self, "forget_rate", "ramp_share", low=0, high=1)


@hookimpl
def dmlp_methods() -> list[MethodSpec]:
    summary = "Two networks, each trained on the rows that the other finds easiest (Han et al., 2018)."
    return [MethodSpec("coteaching", summary, f"{__name__}.method:CoTeaching", Options)]
