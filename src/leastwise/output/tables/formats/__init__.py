"""A table's cells, written in each format."""
