"""The trajectory density and the mean trajectory as PyTorch operators.

Both take padded batches, cost time linear in T, and have exact derivatives of every order. They
compute in float64 on the CPU, and return tensors on the device of `means`.
"""

try:
    from deltaspeech.torch.functional import generate, log_prob
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ImportError(
        "deltaspeech.torch needs PyTorch; in a clone of deltaspeech, run: pip install '.[neural]'"
    ) from error

__all__ = ["generate", "log_prob"]
