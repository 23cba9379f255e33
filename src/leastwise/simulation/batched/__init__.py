"""The public estimators again, for many small samples at once. Tests hold every result equal to the public one.

One array operation fits a whole batch of replications, which is some hundreds of times quicker than a fit for each.

Notation
    a column    (reps, n), or (1, n) if it is the same in every replication
    a number    (reps, 1), so that it broadcasts against a column
    X = QR      the regressors, with orthonormal columns q
    θ, e        Q′y, and the residuals
    H, h        the hat matrix QQ′, and a row's leverage

Inference is about the last regressor alone. Its coefficient is the last θ over the last diagonal element of R, so each
variance needs only the last q. A sample that an estimator cannot use gives NaN, and does not stop the others.

Modules
    estimate        what each estimator returns, with its confidence sets
    least_squares   the fit, with the classical variance, HC0 to HC3 and the jackknife
    clusters        CR0 to CR3 (Bell and McCaffrey 2002; Pustejovsky and Tipton 2018)
    remedies        feasible GLS, errors in variables, and one instrument (Anderson and Rubin 1949)
    truncated       truncated regression, by maximum likelihood
    likelihood      Poisson and logit
    panels          unit and period effects, and the average of an event study
"""
