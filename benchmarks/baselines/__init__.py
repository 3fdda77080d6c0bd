"""The frozen-feature baselines of Tu et al. (2023): a linear probe, MLC and MSLC."""
