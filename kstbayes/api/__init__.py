"""The public models and fits."""
