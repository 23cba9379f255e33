"""The fit at chosen values of its inputs: slopes, means and curves."""
