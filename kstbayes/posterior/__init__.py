"""Draws with their data: intervals, statuses, and the saved form."""
