from dmlp_cli.plugin import MethodSpec, hookimpl


@hookimpl
def dmlp_methods() -> list[MethodSpec]:
    summary = "The purifier's own linear classifier on the frozen encoder. Takes seconds and needs no images."
    return [MethodSpec("eac", summary, f"{__name__}.method:fit", on_features=True)]
