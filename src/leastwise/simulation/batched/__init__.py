"""The public estimators again, for many small samples at once."""
