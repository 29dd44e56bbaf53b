"""Delta windows and the algebra of Gaussian models."""
