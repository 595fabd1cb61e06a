"""Raters compared with human judgments: outcomes, estimates and tests, as numbers and flags."""
