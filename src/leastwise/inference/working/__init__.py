"""The arithmetic of least squares, done again as a student would do it by hand.

One regressor X is looked at, with the outcome Y. X̃ and Ỹ are what the other regressors leave of them, which with an
intercept alone are the deviations from their means. By the theorem of Frisch, Waugh and Lovell, X's coefficient is

    b = Σ f W X̃ Ỹ / Σ f W X̃²,

where f is how often a row occurs and W is its weight. So b = Σ f w Y, where w = W X̃ / Σ f W X̃² are the
*estimator's weights*.

`partialling` finds X̃ and Ỹ, and `sums` adds up their products. `arithmetic` goes on from there to the interval, and
`records` holds what it finds. `anova` splits the sum of squares, `squares` sets it beside that about another line, and
`row_weights` gives w for every row.
"""
