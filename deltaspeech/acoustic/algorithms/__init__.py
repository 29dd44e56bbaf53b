"""Training algorithms: Baum-Welch, state tying, fMLLR, MMI and L-BFGS."""
