"""Predictions, and a row of results for each observation.

A new row with regressors x has the linear predictor η = x′b. In the fit's basis that is a contrast like any other, with
its own standard error and degrees of freedom. The model's link, or a back-transform of a logarithmic outcome, then
takes η and its interval to the outcome's scale. The *noise* is the variance σ² of a new row's own error.

`options` checks what was asked for. `predict` opens the new rows and passes over them, and `predictor` finds the
`columns` of results for each block, with `back_transform` to undo a logarithm. `validation` measures the error of
prediction. `observations` gives the fitted values, residuals and influence of the fit's own rows.
"""
