from dmlp_cli.plugin import ReaderSpec, hookimpl


@hookimpl
def dmlp_readers() -> list[ReaderSpec]:
    summary = "Parquet that holds its images, as Hugging Face data sets do."
    return [ReaderSpec("parquet", summary, f"{__name__}.reader:open_shard", (".parquet", ".pq"), api_version=2)]
