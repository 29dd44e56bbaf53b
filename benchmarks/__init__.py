"""Speed beside other toolkits. ``python -m benchmarks`` runs them all."""
