from dmlp_cli.plugin import BoxReaderSpec, hookimpl


@hookimpl
def dmlp_box_readers() -> list[BoxReaderSpec]:
    summary = "Pascal VOC's XML file for each image, with the splits in ImageSets/Main."
    return [BoxReaderSpec("voc", summary, f"{__name__}.reader:read", (".xml", ".txt"), api_version=3)]
