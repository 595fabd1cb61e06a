"""Measure what each metric rewards, by applying known perturbations to real captions."""
