"""From audio to statics."""
