"""How results are shown. Nothing here computes a statistic.

The sub-packages are the features: `text` (what a result prints as), `tables`, `plots`, `words`, the `working` and the
`report`. The modules are what those share:

- `presenter` is how the records of `model` reach their pages and plots.
- `page` lays a result out as paragraphs and grids, and `spacing` measures and pads text for a terminal.
- `numbers` and `sets` write numbers and confidence sets, and `captions` the phrases that say what a fit is.
- `fit_statistics` says which of σ, R² and the like apply to a fit, and so are shown.
- `side_by_side` matches the terms of several models, and `labels` gives them the user's names.
- `markup` and `spreadsheet` make users' text safe for LaTeX and for spreadsheets.
"""
