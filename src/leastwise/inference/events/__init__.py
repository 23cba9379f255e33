"""What an event study adds to its regression.

A *cohort* is the units that are first treated in the same period, and a *cell* is one cohort in one period. The fit
gives each cell a mean of its own, so a *lone* cluster, which has a cell to itself, has residuals of 0 there. A
cluster's *history* is its mean error in each period, and the *variogram* is E(eₛ − eₜ)² for each two periods.

`summaries` finds the average effect and tests the earlier trends. `lone_cohorts` gives a lone cluster the variance of
the others (Conley and Taber 2011), from their `histories`, unless its `earlier_gaps` show it to be noisier.
"""
