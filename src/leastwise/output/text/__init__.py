"""The page that each result prints as."""
