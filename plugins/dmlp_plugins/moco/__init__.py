from dataclasses import dataclass

from dmlp_cli.plugin import MethodSpec, check_range, hookimpl, option


@dataclass(frozen=True)
class Options:
    temperature: float = option(0.2, "Of the contrastive loss.")
    queue: int = option(65536, "The most keys to keep as negatives. Short runs and small sets keep fewer.")
    momentum: float | None = option(None, "Of the key encoder. The default is 0.999, or less in a short run.")
    least_area: float = option(0.2, "The smallest share of an image that a view keeps.")
    jitter: float = option(
        0.4, "How far colours may change. At 0 they are left alone, for images where colour matters."
    )

    def __post_init__(self) -> None:
        check_range(self, "temperature", "queue", above=0)
        check_range(self, "momentum", "least_area", "jitter", low=0, high=1)


@hookimpl
def dmlp_pretrainers() -> list[MethodSpec]:
    summary = "MoCo v2: negatives come from a queue of a momentum encoder's keys (Chen et al., 2020)."
    return [MethodSpec("moco", summary, f"{__name__}.method:MoCo", Options)]
