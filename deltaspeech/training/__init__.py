"""From a transcribed corpus to recognisers, as a list of cached stages."""
