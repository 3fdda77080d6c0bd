from dmlp_cli.plugin import ExportTask


def write(options: object, task: ExportTask) -> None:
    task.write_class_folders(lambda row: "review" if row.action == "review" else "images")
