"""The fitted model as users hold it."""
