"""The estimators of variance. They see only a fit's scores, and know nothing of formulas or solvers.

A fit is restated in k coordinates θ. For least squares these are the coefficients on an orthonormal basis Q of the
weighted regressors, so the bread of every sandwich is the identity, and a variance of θ is just its meat.

    q_i   row i of Q, or for another estimator its influence function
    e_i   the weighted residual of row i
    c     a contrast: a vector of length k, for which c′θ is a coefficient, a prediction or any other linear function
    V     the estimated variance of θ, so that c′Vc is that of a contrast

A *score* is q_i e_i, and the *meat* is the sum of the outer products of the scores, summed first within any clusters.
A contrast's *loadings* are Qc. A *working model* is a guess at the errors' covariance, which decides corrections and
degrees of freedom but need not be true. A *direction of leverage one* is a combination of θ that a single row or
cluster determines, so that the residuals say nothing of its error.

What all variances share:

    scores        `Scores`, which an estimator hands over
    covariance    `Variance` and `Vcov`, which name an estimator, and `Covariance`, which it returns
    registry      the list of variances, and how the user's options pick one
    degrees       degrees of freedom that differ by contrast, and what the shrunk F takes from the regressors
    directions    small linear algebra on contrasts
    clustering    the rows' clusters, and sums within them
    leverage_one  the search for directions of leverage one
    expanded      absorbed effects as dummies, for methods that need the whole hat matrix

The variances:

    classical     the textbook's
    robust        HC0 and HC1 (White 1980)
    liang_zeger   CR0 and CR1 (Liang and Zeger 1986; Cameron, Gelbach and Miller 2011); `advice` says when to cluster
    leverage/     HC2, HC3, CR2, CR3 and the jackknife
    series/       HAC, HAR and Driscoll–Kraay
"""
