"""One function for each command: read, call the core, write. `dmlp_cli` re-exports them as the Python API."""
