"""Lexicons and grammars, and their compilation into graphs."""
