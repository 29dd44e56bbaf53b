"""The constructions of Williams (2004): autoregressions and products of experts."""
