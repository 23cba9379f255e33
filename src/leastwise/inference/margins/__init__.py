"""The fit at chosen values of its inputs: slopes, means and curves.

The *inputs* are the data's columns, such as age, and the *regressors* x are what the formula makes of them, such as
age and age^2. There are K regressors, counting those dropped as collinear, whose coefficients in b are taken as 0. The
linear predictor is η = x′b, plus any absorbed effects, and the model's link gives the outcome's mean μ(η). A *margin*
is an average over the rows of μ, of its derivative, or of a difference in it. Its *gradient* a is its derivative by b.
Under the identity link a margin is a′b exactly, and under another its variance is that of a′b, by the delta method.
*Bands* are the factor that cut(x, …) makes of a column of numbers.

`regressors` evaluates x at any inputs, and `offsets` any offset or exposure.
`user_values` reads the names, numbers and dates that users give, `settings`
turns `at=` into inputs, and `groups` turns `by=` into groups of rows. `products` first writes out any squares and
products that the data hold as columns of their own.

`slopes` and `means` say which margins are wanted, `averages` finds them in one pass, and `contrasts` tests them.

For plots, `axes` moves one variable while the rest are held still, and `partial` places the rows around that line. For
words, `moments` gives yardsticks for the estimates, and `curves` reads the terms in one column together.

The `binned` scatter cuts one input into `bins`, and takes their means from the `bin_regression`.
"""
