"""The files and folders that dmlp writes, and how it writes them safely."""
