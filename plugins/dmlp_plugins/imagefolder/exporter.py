from dmlp_cli.plugin import ExportRow, ExportTask


def write(options: object, task: ExportTask) -> None:
    task.write_class_folders(_part)


def _part(row: ExportRow) -> str:
    """A held-out row is never set apart: a test set without its doubtful rows would flatter the model."""
    if row.action == "review" and not row.is_held_out:
        return "review"
    return f"images/{row.split}" if row.split else "images"
