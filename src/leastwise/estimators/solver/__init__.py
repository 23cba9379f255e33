"""Least squares by passes of cross-products."""
