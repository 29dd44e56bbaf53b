"""What every layer runs on: compiled kernels, shards, files and progress."""
