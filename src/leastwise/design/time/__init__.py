"""Columns that depend on time: lags, and the cells of an event study."""
