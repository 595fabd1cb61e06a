"""Simulated arenas with known ground truth, for validating the estimators."""
