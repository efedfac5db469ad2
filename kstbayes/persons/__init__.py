"""What the answers say about each person."""
