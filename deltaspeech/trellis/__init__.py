"""Searches over integer graphs."""
