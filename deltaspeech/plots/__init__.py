"""Pictures of speech, of a path through it, and of results. Each plot draws on given axes."""
