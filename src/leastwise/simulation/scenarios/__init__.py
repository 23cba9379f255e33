"""The models from which the laboratory draws its samples: the named scenarios, and the user's own.

A named scenario is a function from a setting to an `Experiment`. It says how to draw a batch of samples, which methods
to apply, and what theory expects of each. To add one, write such a function under `@scenario` and list it in
`registry`. The order of the random draws fixes every seeded result.

Notation
    p           the setting: n, the seed, and each of the scenario's parameters by name
    a column    (reps, n), or (1, n) if it is the same in every replication
    e           the error in y

Modules
    scenario            what a scenario is, and the parameters that many share
    parts               the methods, theory and draws that many share
    registry            the named scenarios, in the catalogue's order
    theorems            unbiasedness, consistency, normality and Gauss–Markov
    precision           the spread of x, and the t distribution
    prediction          the interval for a new row, and logs back to levels
    nonlinearity        a line through a curved mean
    departures          heteroskedasticity, outliers and clustering
    bounded_outcomes    a count with zeros, and an outcome of 0 and 1
    truncation          a sample that is cut on the outcome
    endogeneity         measurement error and simultaneity
    confounding         an omitted variable, and a common cause
    over_time           spurious regression and staggered adoption
    custom_model        the user's data-generating function
    custom_estimators   the user's formulas and functions, as methods
"""
