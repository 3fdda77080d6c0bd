from dataclasses import dataclass

from dmlp_cli.plugin import MethodSpec, check_range, hookimpl, option


@dataclass(frozen=True)
class Options:
    masked_share: float | None = option(
        None, "The share of weights to hold back. The default is the estimated noise rate."
    )

    def __post_init__(self) -> None:
        check_range(self, "masked_share", low=0, high=0.99)


@hookimpl
def dmlp_methods() -> list[MethodSpec]:
    summary = "Updates only the weights that matter most to the loss (Xia et al., 2021)."
    return [MethodSpec("cdr", summary, f"{__name__}.method:CDR", Options)]
