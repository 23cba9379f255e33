"""Data that stay on Dask's workers."""
