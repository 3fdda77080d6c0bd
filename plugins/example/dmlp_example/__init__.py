"""What this plugin offers. dmlp imports this file at every start, so it must not import torch."""

from dataclasses import dataclass

from dmlp_cli.plugin import EncoderSpec, ExporterSpec, MethodSpec, check_range, hookimpl, option


@dataclass(frozen=True)
class Options:
    q: float = option(0.7, "From near 0 (cross-entropy) to 1 (mean absolute error, the most tolerant of noise).")

    def __post_init__(self) -> None:
        check_range(self, "q", above=0, high=1)


@hookimpl
def dmlp_methods() -> list[MethodSpec]:
    summary = "Generalised cross-entropy (Zhang and Sabuncu, 2018)."
    return [MethodSpec("gce", summary, "dmlp_example.method:GCE", Options)]


@hookimpl
def dmlp_encoders() -> list[EncoderSpec]:
    return [EncoderSpec("colour-grid", "The mean colour of each cell of a 4 by 4 grid.", "dmlp_example.encoder:build")]


@hookimpl
def dmlp_pretrainers() -> list[MethodSpec]:
    summary = "Tell how an image was turned (Gidaris et al., 2018)."
    return [MethodSpec("rotation", summary, "dmlp_example.pretrainer:Rotation")]


@hookimpl
def dmlp_exporters() -> list[ExporterSpec]:
    return [ExporterSpec("jsonl", "One JSON object a row.", "dmlp_example.exporter:write", api_version=2)]
