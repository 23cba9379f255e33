"""From estimates and their variance to tests, intervals and predictions, as frozen records.

A fit has n rows and k coefficients b. It is held in an orthonormal basis Q of its regressors, where the coefficients
are θ and their variance is V. A combination a′b of the coefficients is c′θ for some *contrast* c, and so has the
variance c′Vc. Arrays of weights a, and of contrasts c, have one column for each combination. The residuals are e, and
h is a row's leverage. Each module cites the papers that it follows.

`infer` joins estimates to a variance, and `many` does so for several formulas or groups. `change_variance` takes a fit
to another variance, `compare_models` tests one fit against another, and `call_text` writes the call that repeats a fit.
`added_variable` shows one term net of the others.

`hypotheses` tests what users write, `prediction` predicts, and `margins` finds slopes, means and curves. `instruments`
and `events` add what is particular to two-stage fits and event studies. `working` does a fit again by hand.

These share `combinations` of the coefficients, tests by `auxiliary` regression, and a `scatter` of any size.
"""
