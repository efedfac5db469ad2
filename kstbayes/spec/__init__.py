"""A model as a pair of parts, and all that follows from their two formulas."""
