"""The scenarios of the laboratory."""
