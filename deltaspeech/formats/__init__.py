"""Other toolkits' files: features and alignments."""
