"""The one training loop. Noisy-label methods and pretrainers both run in it."""
