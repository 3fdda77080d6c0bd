from dataclasses import dataclass

from dmlp_cli.plugin import MethodSpec, check_range, hookimpl, option


@dataclass(frozen=True)
class Options:
    own_share: float = option(0.5, "The share of each target that is the network's own belief, given the given label.")

    def __post_init__(self) -> None:
        check_range(self, "own_share", low=0, high=1)


@hookimpl
def dmlp_methods() -> list[MethodSpec]:
    summary = "Goes on correcting the labels as the network outgrows the frozen features. The default."
    return [MethodSpec("refine", summary, f"{__name__}.method:Refine", Options, api_version=2)]
