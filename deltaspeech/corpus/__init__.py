"""Utterances, and the ways they are laid out on disk."""
