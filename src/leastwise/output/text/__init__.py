"""The page that each result prints as. A module registers its pages with `page.view`, and `pages` finds them.

- `summary` has the page of a fit, and `hypotheses` those of tests.
- `comparisons` has those of slopes and means, of variances or models side by side, and of prediction errors.
- `verdicts` has those of checks, of sensitivity and of omitted variables.
- `data_summary`, `correlations` and `codebooks` each define a record about data alone, with its page.
"""
