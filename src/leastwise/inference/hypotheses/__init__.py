"""Tests of the hypotheses that users write."""
