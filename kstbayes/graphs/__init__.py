"""The families as PyMC models."""
