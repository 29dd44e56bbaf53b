"""The public import path of the models in `deltaspeech.williams.fields`."""

from deltaspeech.williams.fields import MarkovField, MarkovMesh

__all__ = ["MarkovField", "MarkovMesh"]
