"""The frozen model, its results, and its saved form.

The notation is that of `variance`: a fit has k coordinates θ with the estimated variance V, and a *contrast* c stands
for the linear function c′θ. Several contrasts are the columns of an array with k rows.

The record, and what is read from it:

    model           `Model`, which joins estimates to one variance
    contrasts/      standard errors, intervals and tests
    summary         gathers all that is printed about a fit
    results         the records that users receive; `margin_records` has those of slopes and means
    display         how any result prints
    saved/          the model as JSON, and the earlier formats

What takes a further pass over the rows, and is found when it is first wanted:

    predictive      what prediction needs to know of the sample; `ranges` rounds the regressors' ranges
    noise/          a model of the errors' variance, for prediction intervals
    effects         the values of absorbed effects, which `effect_values` finds
    products        regressors that are stored as the product of others

`import leastwise` imports this package, so this file must import nothing.
"""
