"""The default purifier. `loop.py` is the algorithm, and each of its steps has a file."""
