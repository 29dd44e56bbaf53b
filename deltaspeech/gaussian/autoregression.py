"""The public import path of the models in `deltaspeech.williams.autoregression`."""

from deltaspeech.williams.autoregression import ARProcess

__all__ = ["ARProcess"]
