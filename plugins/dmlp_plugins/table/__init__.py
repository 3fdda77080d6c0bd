from dmlp_cli.plugin import ExporterSpec, hookimpl


@hookimpl
def dmlp_exporters() -> list[ExporterSpec]:
    summary = "Your own label table, with only the labels changed. A row for review keeps its given label."
    return [ExporterSpec("table", summary, f"{__name__}.exporter:write", default_out="corrected", api_version=2)]
