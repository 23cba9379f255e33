"""Estimators: each turns a `Problem` into point estimates and `Scores`, from which any variance can then be found.

Each has a file of its own, which ends in its `Estimator`: `ols`, `fgls`, `iv`, `eiv`, `truncated` and `event_study`.
`registry` lists them, and `estimates` has the records that they fill in. `outcomes` fits several outcomes at once.
`links` says how the mean of the outcome follows from Xb.

All of them start from least squares. `steps` has what they share, and `solver` the solve itself, with the notation:
Q is an orthonormal basis of the regressors X, e the residuals, and θ the coefficients in that basis.
"""
