"""What to change in a test or its model: rows of the Q-matrix, prerequisites, and items to add."""
