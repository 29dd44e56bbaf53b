"""The network of `hybrid`, and its training. Only `gradients` imports torch."""
