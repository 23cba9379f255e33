"""Predictions, and a row of results for each observation."""
