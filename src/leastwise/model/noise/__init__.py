"""A model of the noise variance, for prediction intervals whose width follows it. docs/methods.md describes it.

Squared residuals are fitted by a gamma model with a log link, which estimates their mean whatever the errors' shape.
Several sets of features are tried, from none to curves in every regressor, and Schwarz's criterion picks one.

Such a model is punished only lightly for too high a variance. So a trend in the bulk of the rows can run on through a
few remote ones, to a variance that no residual shows, or be bent by them. So features that stay level beyond the bulk
are tried too, and a ceiling holds the variance to what the noisiest rows support.

    variables  the design's columns and then the fitted value, as (variable, row)
    ratios     the squared residuals over their mean
    weights    how many rows' worth of evidence each row is

`features` has the features and the sets of them to try, `gamma` fits one set, and `fitting` chooses among them.
"""

from leastwise.model.noise.fitting import LEVELS, NoiseModel, fit_noise, most_rows, tail_quantiles

__all__ = ["LEVELS", "NoiseModel", "fit_noise", "most_rows", "tail_quantiles"]
