"""The two samplers and their convergence checks."""
