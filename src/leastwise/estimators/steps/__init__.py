"""The steps that estimators share.

`least_squares` absorbs a problem's effects and solves its columns. `statistics` turns the solution into `Estimates`,
which an estimator then amends. It draws on `constant` for the overall test, and on `notes` and `lagged_outcome` for
what the user must be told.
"""
