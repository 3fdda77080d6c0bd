from dmlp_cli.plugin import BoxReaderSpec, hookimpl


@hookimpl
def dmlp_box_readers() -> list[BoxReaderSpec]:
    summary = "COCO's JSON, with one file or one for each split."
    return [BoxReaderSpec("coco", summary, f"{__name__}.reader:read", (".json",), api_version=3)]
