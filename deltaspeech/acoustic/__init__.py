"""Acoustic models: the protocol that they follow, and one file for each system."""
