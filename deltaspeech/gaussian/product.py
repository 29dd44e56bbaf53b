"""The public import path of the models in `deltaspeech.williams.product`."""

from deltaspeech.williams.product import ProductOfExperts

__all__ = ["ProductOfExperts"]
