"""The HTML report and spreadsheet files."""
