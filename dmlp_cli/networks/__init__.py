"""Encoders, model folders and inference."""
