"""Simulations on the regressors of a user's own fit."""
