"""The data with no model: summaries, balance tables, correlations and scatters."""
