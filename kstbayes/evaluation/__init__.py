"""Predictive checks, cross-validation, comparison and prior sensitivity."""
