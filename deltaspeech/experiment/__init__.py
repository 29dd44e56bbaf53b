"""Comparisons between systems, and their results."""
