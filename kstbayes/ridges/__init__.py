"""The posterior's ridges, held against the analytic trade-offs."""
