"""A formula's expressions, computed row by row."""
