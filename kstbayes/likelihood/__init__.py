"""The finite-mixture likelihood that every family shares."""
