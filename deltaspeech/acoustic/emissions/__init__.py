"""Emission densities: diagonal and full Gaussian mixtures, and regressions."""
