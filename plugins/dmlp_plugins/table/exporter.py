from dmlp_cli.plugin import ExportTask


def write(options: object, task: ExportTask) -> None:
    task.write_own_table({row.id: row.label for row in task.rows if row.action != "review" or row.is_edited})
