from dmlp_cli.plugin import EncoderSpec, hookimpl


@hookimpl
def dmlp_encoders() -> list[EncoderSpec]:
    summary = "Every timm backbone by its own name, such as resnet50.a1_in1k, hf-hub:OWNER/NAME or local-dir:FOLDER."
    return [EncoderSpec("timm", summary, f"{__name__}.encoder:build", serves_any_name=True)]
