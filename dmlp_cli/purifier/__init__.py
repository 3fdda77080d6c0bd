"""The label purifier. Tensors in, tensors out: no files and no printing."""
