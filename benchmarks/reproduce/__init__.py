"""The DMLP paper's pipeline in one command: python -m benchmarks.reproduce."""
