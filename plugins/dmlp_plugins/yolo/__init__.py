from dmlp_cli.plugin import BoxReaderSpec, hookimpl


@hookimpl
def dmlp_box_readers() -> list[BoxReaderSpec]:
    summary = "A text file for each image, as Ultralytics, Darknet and Roboflow write them."
    return [
        BoxReaderSpec(
            "yolo", summary, f"{__name__}.reader:read", (".txt", ".yaml", ".yml", ".names", ".labels"), api_version=3
        )
    ]
