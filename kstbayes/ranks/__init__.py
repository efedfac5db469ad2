"""Exact generic ranks, computed modulo a prime."""
