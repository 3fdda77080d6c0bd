from dataclasses import dataclass

from dmlp_cli.plugin import ExporterSpec, hookimpl, option


@dataclass(frozen=True)
class Options:
    url_prefix: str | None = option(
        None, "What goes before each image's path in a task. The default is for local files."
    )


@hookimpl
def dmlp_exporters() -> list[ExporterSpec]:
    summary = "Label Studio tasks that carry the labels as predictions, with the rows for review in review.json."
    return [ExporterSpec("label-studio", summary, f"{__name__}.exporter:write", Options, api_version=2)]
