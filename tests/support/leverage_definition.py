"""HC2, CR2 and the jackknife on dense n × n matrices, under any weights. Nothing here imports leastwise."""

import numpy as np
from calibrated import power


def dummies_of(data, effects):
    """Return the columns that effects such as "a[t] + region^b" stand for."""
    columns = []
    for effect in effects.split(" + "):
        names, _, slope = effect.rstrip("]").partition("[")
        levels = np.unique(data[names.split("^")].to_numpy(), axis=0, return_inverse=True)[1].ravel()
        columns.append(np.eye(levels.max() + 1)[levels])
        if slope:
            columns.append(columns[-1] * data[slope].to_numpy()[:, None])
    return np.hstack(columns)


class Definition:
    """The variance of the slopes of y, and its degrees of freedom. `options` are those of the fit."""

    def __init__(self, data, slopes, dummies, cluster, options):
        def column(option):
            return data[options[option]].to_numpy() if option in options else np.ones(data.height, int)

        rows = np.repeat(np.arange(data.height), column("freq_weights"))
        scaled = np.c_[data[slopes].to_numpy(), dummies, data["y"]] * np.sqrt(column("weights"))[:, None]
        x, y = scaled[rows, :-1], scaled[rows, -1]
        root = np.sqrt(column("sampling_weights"))[rows]
        estimator = np.linalg.pinv(x * root[:, None], rcond=1e-10) * root
        residual_maker = np.eye(len(y)) - x @ estimator
        covariance = residual_maker @ residual_maker.T
        labels = np.arange(len(y)) if cluster is None else data[cluster].to_numpy()[rows]
        loadings = estimator[: len(slopes)].T
        is_jackknife = options.get("vcov") == "jackknife"
        # Group g's adjusted score is self.errors[g]′ times the errors.
        errors = []
        for label in np.unique(labels):
            own = np.flatnonzero(labels == label)
            adjusted = power(covariance[np.ix_(own, own)], -1.0 if is_jackknife else -0.5) @ loadings[own]
            errors.append(residual_maker[own].T @ adjusted)
        self.errors = np.array(errors)
        self.mean = np.einsum("gis,git->st", self.errors, self.errors)
        variances = np.square(y @ self.errors).sum(axis=0)
        calibration = np.square(loadings).sum(axis=0) / self.mean.diagonal() if is_jackknife else 1.0
        self.se = np.sqrt(variances * calibration)

    def _pairs(self, slopes):
        """Return Γ_gh for some slopes that are restated to have the mean I, as (g, h, slope, slope)."""
        errors = self.errors[:, :, slopes] @ power(self.mean[np.ix_(slopes, slopes)], -0.5)
        return np.tensordot(errors, errors, (1, 1)).swapaxes(1, 2)

    @property
    def df(self):
        """Bell and McCaffrey (2002), for each slope."""
        return [1 / np.square(self._pairs([slope])).sum() for slope in range(len(self.mean))]

    def eta(self, slopes):
        """Pustejovsky and Tipton (2018), equation 13."""
        pairs, q = self._pairs(slopes), len(slopes)
        return q * (q + 1) / ((pairs * pairs.mT).sum() + np.square(np.einsum("ghss->gh", pairs)).sum())

    @property
    def trace_df(self):
        """The degrees of freedom of the trace of all slopes' estimated variance."""
        return len(self.mean) ** 2 / np.square(self._pairs(list(range(len(self.mean))))).sum()
