"""What figures show, as plain data. `plots` draws them with matplotlib, and `report` as SVG."""
