"""Models that users fit on their own arrays."""
