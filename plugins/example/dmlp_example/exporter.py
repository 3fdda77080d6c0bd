import json

from dmlp_cli.plugin import ExportTask


def write(options: object, task: ExportTask) -> None:
    lines = "".join(json.dumps({"file_name": row.file, "label": row.label}) + "\n" for row in task.rows)
    task.write_files({"metadata.jsonl": lambda path: path.write_text(lines)})
