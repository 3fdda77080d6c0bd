from dataclasses import dataclass

from dmlp_cli.plugin import MethodSpec, check_range, hookimpl, option


@dataclass(frozen=True)
class Options:
    temperature: float = option(0.5, "Of the contrastive loss.")
    least_area: float = option(0.2, "The smallest share of an image that a view keeps.")
    jitter: float = option(
        0.4, "How far colours may change. At 0 they are left alone, for images where colour matters."
    )

    def __post_init__(self) -> None:
        check_range(self, "temperature", above=0)
        check_range(self, "least_area", "jitter", low=0, high=1)


@hookimpl
def dmlp_pretrainers() -> list[MethodSpec]:
    summary = "Two views of an image attract, and the rest of the batch repels (Chen et al., 2020)."
    return [MethodSpec("simclr", summary, f"{__name__}.method:SimCLR", Options)]
