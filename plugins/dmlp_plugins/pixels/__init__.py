from dmlp_cli.plugin import EncoderSpec, hookimpl


@hookimpl
def dmlp_encoders() -> list[EncoderSpec]:
    summary = "The image's own pixels. Needs no download; suits only small, aligned images."
    return [EncoderSpec("pixels", summary, f"{__name__}.encoder:build")]
