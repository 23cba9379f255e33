"""The saved form of a model, and its earlier formats."""
