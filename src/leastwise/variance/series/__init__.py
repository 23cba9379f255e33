"""The variances for errors that are correlated over time."""
