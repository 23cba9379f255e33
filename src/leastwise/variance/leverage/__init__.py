"""The variances that correct residuals for leverage: HC2, HC3, CR2, CR3 and the jackknife.

Read tests/support/leverage_definition.py first. It is the specification: the standard errors and degrees of freedom in
some fifty lines on dense n × n matrices, and the tests hold this package to it. Everything here gets the same numbers
without such a matrix. docs/methods.md says where a large sample may take a shortcut, and how far that can move them.

**The variance.** A *group* g is a cluster, or a single row where there are no clusters. Under a working model of the
errors ε, with variance 1, the residuals e have the covariance M = I − H, and the estimate of θ has the error Σ L_g′ε_g.
The *loadings* L are the orthonormal basis Q of the regressors, or W^½ Q under sampling weights W. With the *adjusted
loadings*

    P_g = (I − H_gg)^−power L_g,

each variance is the *meat* Σ P_g′e_g e_g′P_g. The power is ½ for HC2 and CR2 (Bell and McCaffrey 2002), and 1 for the
others. Where H_gg has an eigenvalue of 1, a *direction of leverage one*, the power is that of the pseudo-inverse.

**Its degrees of freedom.** In some contrasts C, the scores C′P_g′e_g of two groups have the covariance

    Γ_gh = C′P_g′ M_gh P_h C.

So the estimated variance of the contrasts has the mean Σ_g Γ_gg, and they are *whitened* if that is I. For one whitened
contrast and normal errors the estimate has the variance 2 Σ_gh Γ_gh², where χ²(df) / df has 2 / df. Hence
Satterthwaite's (1946) formula,

    1 / df = Σ_gh Γ_gh².

That *sum over pairs* has a *diagonal part*, g = h, and a part *between* groups. The first takes one pass over the
rows. The second is the costly one, so it is bounded first, and worked out only if the bounds are too far apart.

In the specification, `covariance` is M, `loadings` is L, `adjusted` is P_g and `_pairs` gives Γ.

From the top down:

    variances          HC2, HC3, CR2, the jackknife, and the corrected variance of other estimators
    cluster_jackknife  CR3, one-way and two-way
    driver             chooses a route, and builds the covariance from its sums
    satterthwaite      turns a route's sums into degrees of freedom
    route              what a route is asked for, and what it gives back

A *route* only supplies sums:

    rows/              the route for independent rows with no absorbed effects
    groups/            the route for everything else
    pieces/            hands that route some whole groups at a time
    adjustment/        applies (I − H_gg)^−power to them
    pair_sums          the part between groups, for both routes
    block_sums         its arithmetic, pair by pair or by moments
    stacks             groups of about one size, stacked for NumPy
"""
