"""Standard errors, intervals and tests of contrasts, under any variance.

    θ   a fit's k coordinates, whose estimated variance is V
    c   a contrast, for which c′θ is a coefficient or any other linear function; several are the columns of C
    q   the number of contrasts in a joint test
    η   Hotelling's degrees of freedom, those of the Wishart matrix that C′VC is taken to be

A *direction* is a contrast of length 1, and those of a joint test are orthonormal. A test's *values* are its estimates
less what the hypothesis says they are. `variance` explains directions of leverage one, and working models.

One contrast at a time:

    standard_errors  √(c′Vc), and the cases in which there is none
    uncertainty      standard errors with their degrees of freedom, and the notes that explain them
    t_tests          t tests and intervals
    distributions    critical values and p-values
    advice           notes on a design that leaves the variance little to go on

Several together:

    joint            which test answers, and of which part of a hypothesis
    wald             Wald's F, and Hotelling's correction to it
    shrunk           the shrunk F

Under weak instruments:

    weak_iv          replaces the t test of an endogenous coefficient
    reduced_form     the test of each value of that coefficient, and the set of values that it accepts
    conditional      the statistics of that test and their p-value (Moreira 2003; Kleibergen 2005, 2021)
"""
