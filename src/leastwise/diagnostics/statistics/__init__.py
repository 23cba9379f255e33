"""The numbers behind the checks."""
