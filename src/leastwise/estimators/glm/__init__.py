"""Poisson, logit and probit: maximum likelihood as least squares, reweighted (McCullagh and Nelder 1989, section 2.5).

    η   the index, which is Xb, any absorbed effects and any offset
    μ   the mean of the outcome y, which the link gives from η
    s   a row's score: the derivative of its log likelihood by η
    w   its information: minus the second derivative, or the mean of that
    z   the working outcome η + s / w, less the offset

A step of Newton's method regresses z on X with the weights w, times any of the user's. The last step's regression is
handed on like any other, so every variance, test and leverage is that of least squares on its rows. The plain version
is in tests/support/glm_definition.py.

    families      s, w and the log likelihood of each model
    outcome       the checks on the outcome and the exposure, and their sums
    newton        the steps, and when they stop
    levels        Poisson's exact update of the absorbed effects, between the first steps
    separation    the rows that are predicted perfectly, and the coefficients that then have no estimate
    conditional   the logit that conditions on each level's number of ones
    bias          the bias that many effects bring to a binary model
    maximum       from a problem to the maximum of its likelihood
    refit         the same with further regressors, for a test of the link
    estimators    from that maximum to the `Estimation`, and the three estimators
"""
