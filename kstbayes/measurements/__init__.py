"""How a person in a class answers."""
