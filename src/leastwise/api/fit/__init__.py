"""The fitted model as users hold it. `Fit` is one class, written in four parts that each extend the last.

- `attributes` has the numbers that are read, such as `coef` and `r_squared`.
- `tables` has `summary`, `tidy`, `augment` and the other tables.
- `answers` has tests, slopes, means and predictions.
- `fit` has other variances, checks, pictures, words and saving.
"""
