"""Each script runs as `python -m benchmarks.NAME` and prints a Markdown table and the hardware."""
