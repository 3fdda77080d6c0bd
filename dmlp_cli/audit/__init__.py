"""Near-duplicates, groups, outliers, unusable images and unreliable sources. Tensors in, tensors out."""
