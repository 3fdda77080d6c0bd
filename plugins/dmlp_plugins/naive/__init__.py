from dmlp_cli.plugin import MethodSpec, hookimpl


@hookimpl
def dmlp_methods() -> list[MethodSpec]:
    return [MethodSpec("naive", "Cross-entropy on the purified labels (DMLP-Naive).", f"{__name__}.method:Naive")]
