"""The variances that correct residuals for leverage: HC2, HC3, CR2, CR3 and the jackknife.

A *group* g is a cluster, or a single row where there are no clusters. Under a working model of the errors, with
variance 1, the residuals e have the covariance I − H, and the estimate of θ has the error Σ A_g′ε_g. The *loadings* A
are the orthonormal basis Q of the regressors, or W^½ Q under sampling weights W. With the *adjusted loadings*

    P_g = (I − H_gg)^−power A_g,

each variance is Σ P_g′e_g e_g′P_g. The power is ½ for HC2 and CR2 (Bell and McCaffrey 2002), and 1 for the others.

Degrees of freedom come from the covariances Γ_gh = C′P_g′(I − H)_gh P_h C of the groups' scores in some contrasts C.
For one contrast whose variance estimate has mean 1, Satterthwaite's (1946) formula is 1 / df = Σ_gh Γ_gh². That *sum
over pairs* has each group's *own part*, g = h, and a part *between* groups.

`driver` chooses a route and builds the covariance, and `satterthwaite` turns sums into degrees of freedom. A route only
supplies sums: `rows` for independent rows with no absorbed effects, and `groups` for everything else.
"""
