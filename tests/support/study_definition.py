"""An event study as the regression with a dummy for each free cell, on dense matrices. Nothing here imports leastwise.

The data have the columns unit, year, first and y, with some units never treated, and no cohort that must be dropped.
"""

import numpy as np
from leverage_definition import dummies_of


class Study:
    """The cells' regression, and the weights that average its coefficients into terms."""

    def __init__(self, data, covariates=(), trends=False, weights=None, **options):
        year, first = data["year"].to_numpy(), data["first"].to_numpy()
        self.since = year - first
        self.mass = np.ones(data.height) if weights is None else data[weights].to_numpy()
        anticipation = options.get("anticipation", 0)
        is_free = np.isfinite(self.since) & (self.since != options.get("reference", -1 - anticipation))
        if options.get("controls") == "not yet":
            is_free = self.since >= -anticipation
        elif trends:
            is_free &= year != year.min()

        low, high = options.get("bins", (-np.inf, np.inf))
        by = options.get("average_by")
        self.term_of_row = np.full(data.height, "", dtype=object)
        for row in np.flatnonzero(is_free):
            time = self.since[row]
            name = f"event[<={low}]" if time <= low else f"event[>={high}]" if time >= high else f"event[{time:.0f}]"
            if by and time >= 0:
                name = f"{by}[{(first if by == 'cohort' else year)[row]:.0f}]"
            self.term_of_row[row] = name
        cell = self.term_of_row if options.get("pooled") else [f"{a} {b}" for a, b in zip(first, year, strict=True)]
        cells = sorted(set(np.array(cell)[is_free]))
        self.cell_dummies = np.array([(np.array(cell) == name) & is_free for name in cells], dtype=float).T
        effects = dummies_of(data, "unit[year] + year" if trends else "unit + year")
        self.x = np.column_stack([self.cell_dummies, *(data[name] for name in covariates), effects])
        root = np.sqrt(self.mass)
        self.estimator = np.linalg.pinv(self.x * root[:, None], rcond=1e-10) * root
        self.y = data["y"].to_numpy()
        self.units = data["unit"].to_numpy()

    @property
    def terms(self):
        return set(self.term_of_row) - {""}

    def loadings(self, rows):
        """Return the weight of each outcome in the mean, by their weighted rows, of the cells that hold some rows."""
        shares = (self.mass * rows) @ self.cell_dummies
        return shares @ self.estimator[: len(shares)] / shares.sum()

    def of_term(self, name):
        return self.loadings(self.since >= 0 if name == "average" else self.term_of_row == name)

    def estimate(self, name):
        return self.of_term(name) @ self.y

    def cr2(self, name):
        """Return each unit's part in a term's CR2 variance, and Bell and McCaffrey's degrees of freedom."""
        residual_maker = np.eye(len(self.y)) - self.x @ self.estimator
        covariance = residual_maker @ residual_maker.T
        loadings = self.of_term(name)
        errors = {}
        for unit in np.unique(self.units):
            own = np.flatnonzero(self.units == unit)
            values, vectors = np.linalg.eigh(covariance[np.ix_(own, own)])
            inverse_root = vectors * np.where(values > 1e-9, values, np.inf) ** -0.5 @ vectors.T
            errors[unit] = residual_maker[own].T @ inverse_root @ loadings[own]
        pairs = np.array(list(errors.values())) @ np.array(list(errors.values())).T
        return {unit: (error @ self.y) ** 2 for unit, error in errors.items()}, pairs.trace() ** 2 / (pairs**2).sum()
