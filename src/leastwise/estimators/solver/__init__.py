"""Least squares by passes of cross-products, as many and as precise as the conditioning calls for.

    [X y]   the columns of a block: p regressors, and then the outcome
    shift   a typical value of each column, taken off first where there is an intercept, so that little cancels
    Q       an orthonormal basis of the k regressors that are not collinear, under the weights
    e       the residuals
    R       the triangular factor in [X y] − shift = [Q e/|e|] R, called the *root* of the cross-products
    θ       Q′y, the coefficients in the basis Q. Every a′b is some c′θ, and c is called a *contrast*.

Each pass takes the cross-products of [X y] in the current basis, and their Cholesky factor improves the basis. A sound
design needs one pass. A second, on rows that are nearly orthonormal already, makes it an orthogonal factorisation
(CholeskyQR2; Yamamoto, Nakatsukasa, Yanagisawa and Fukaya 2015). Where the change of basis itself cancels too much for
float64, it is done in double-double, and the passes are also steps of iterative refinement.

Start at `solve`, which returns a `solution`. `orthogonalisation` runs the `passes`, from `starting_values`, and
`factor` makes each step. `precision` says how much rounding the columns hold, and `digits` how coarsely they were
saved. `aliasing` chooses among collinear columns. `basis` maps rows and hypotheses into Q, and `linear_predictor`
gives Xb.
"""
