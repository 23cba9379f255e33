"""A fit's rows in pieces that hold whole groups: the rows themselves, or a few that stand in for each cluster."""
