"""The judgements that follow from those numbers, and their words."""
