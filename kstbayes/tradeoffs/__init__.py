"""Transformations of the parameters that leave the likelihood unchanged."""
