"""Simulations on the regressors of a user's own fit: how often would each kind of interval cover there?

The regressors stay fixed and the true coefficients are 0, so an outcome is a column of errors. Many are fitted at once.

Notation
    Q       (n, k), an orthonormal basis of the weighted regressors, and θ the coefficients on it
    c       a term's direction: the contrast of length 1 whose c′θ is in proportion to the term's coefficient
    Qc      the term's weights, whose inner product with the outcomes is c′θ
    e       residuals, as (n, samples)
    a form  a function from residuals to a number for each term and sample, as (terms, samples)

Modules
    coverage        `simulate_design`, which draws the errors and counts the intervals that cover
    fixed           the fit's rows, held in memory
    patterns        the models of the errors
    half_widths     each variance's intervals, for many outcomes at once
    forms           the sums of squares of which most variances are made
    har_widths      HAR's intervals, which are no fixed sum of squares
"""
