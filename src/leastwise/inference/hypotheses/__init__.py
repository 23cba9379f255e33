"""Tests of the hypotheses that users write.

A hypothesis is q restrictions g(b) = 0 on the coefficients. At the estimates each has a value and a gradient a, and so
a contrast c. Its variance is that of a′b: exactly if g is linear, and otherwise by the delta method.

`functions` evaluates what was written, with its gradient, and `restrictions` makes a set of independent restrictions
of that. `wald` tests them under the fit's variance. `bootstrap` tests them by the wild bootstrap, whose `wild_draws`
are made in one pass over the rows. `permutation` tests them by fitting the `trial` under its `reassignments`. Both
take their p-value and interval from `resampling`.
"""

from leastwise.inference.hypotheses.restrictions import read_function, read_hypothesis
from leastwise.inference.hypotheses.wald import default_test, wald_test

__all__ = ["default_test", "read_function", "read_hypothesis", "wald_test"]
