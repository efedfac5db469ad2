"""Responses and the readers that produce them."""
