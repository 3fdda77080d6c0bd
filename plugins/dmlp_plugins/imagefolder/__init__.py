from dmlp_cli.plugin import ExporterSpec, hookimpl


@hookimpl
def dmlp_exporters() -> list[ExporterSpec]:
    summary = "Class folders under images/, with the rows for review under review/."
    target = f"{__name__}.exporter:write"
    return [ExporterSpec("imagefolder", summary, target, default_out="export", needs_images=True, api_version=2)]
