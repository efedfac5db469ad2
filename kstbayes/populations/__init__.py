"""Who is in which class."""
