"""The call that makes a fit, or a variation on it, in Python or for the shell."""

import os
from dataclasses import dataclass, replace
from typing import Any

from leastwise.design.inputs import Sampling
from leastwise.estimators.ols import OLS
from leastwise.estimators.registry import ESTIMATORS
from leastwise.inference.call_spelling import Verbatim, python_call, shell_command, single_quoted
from leastwise.model.model import Model
from leastwise.options import FITTING, SAMPLING, given, user_defaults
from leastwise.variance.registry import built_in_variance

_DEFAULT_LEVEL = 0.95


@dataclass(frozen=True)
class Replication:
    """A writer of the calls that repeat a model's fit."""

    model: Model
    shell: bool = False  # whether to write commands, and not Python
    portable: bool = False  # whether it is for others to read, and so names the file without its folder

    def options(self) -> dict[str, Any]:
        """Return the fit's options that differ from the defaults."""
        model = self.model
        estimates = model.estimates
        values = {**estimates.parameters, **vars(estimates.sampling)}
        if model.origin:
            values |= model.origin.options
        group_condition = model.origin.where if model.origin else None
        values |= {
            "vcov": self._vcov_option(),
            "cluster": self._cluster_option(),
            "where": group_condition or estimates.sampling.where,
            "lags": model.vcov.lags,
            "df": model.vcov.df,
            "method": model.vcov.method,
            "level": None if model.level == _DEFAULT_LEVEL and not user_defaults().level else model.level,
            "threads": None,  # Where the work runs changes no result.
            "scheduler": None,
        }
        names = (*estimates.estimator.options, *FITTING)
        return {name: values[name] for name in names if values.get(name) not in (None, [])}

    def fit(self, verb: str | None = None, formula: str | None = None, /, **changes: Any) -> str:
        """Return the fit's call, with any other verb, formula or options. An option set to None is left out."""
        estimates = self.model.estimates
        verb = verb or estimates.estimator.name
        formula = formula or estimates.design.formula.text
        formula = " ".join(formula.split())
        options = self.options() | changes
        options = {name: value for name, value in options.items() if value is not None}
        if user_defaults().vcov and "vcov" not in options:
            # Without it, the call would take the user's default and not the variance that is meant.
            estimator = ESTIMATORS.get(verb, estimates.estimator)
            sampling = Sampling(**given(options, SAMPLING))
            options["vcov"] = built_in_variance(sampling, estimator.variances, options.get("lags")).name
        if self.shell:
            return shell_command(verb, [single_quoted(formula), self._path() or "DATA"], options)
        return python_call(f"lw.{verb}", [formula, self._path() or Verbatim("data")], options)

    def command(self, verb: str, /, **options: Any) -> str:
        """Return a command that fits the model and goes on to do more, as plot does. It needs `shell`."""
        estimator = self.model.estimates.estimator
        is_implied = estimator is OLS or estimator.instrumented or estimator.options.keys() & self.options()
        return self.fit(verb, estimator=None if is_implied else estimator.name, **options)

    def method(self, name: str, option: str, value: str) -> str:
        """Return the call of a method of the fit, whose command takes the method's first argument as `option`."""
        if self.shell:
            return self.command(name, **{option: value})
        return python_call(f"fit.{name}", [value], {})

    def _vcov_option(self) -> str | None:
        """Return the variance's name, unless it would be chosen anyway."""
        vcov = self.model.vcov
        estimates = self.model.estimates
        clusters = vcov.cluster or replace(estimates.sampling, cluster=()).clusters
        default = estimates.estimator.variances.suiting(clusters, vcov.time)
        return None if vcov.variance is default else vcov.name

    def _cluster_option(self) -> str | list[str] | None:
        """Return the cluster columns, unless the panel implies them."""
        clusters = self.model.vcov.cluster
        if clusters == (self.model.estimates.sampling.panel,):
            return None
        return clusters[0] if len(clusters) == 1 else list(clusters)

    def _path(self) -> str | None:
        """Return the path of the data, if they came from a file."""
        path = self.model.origin.name if self.model.origin else None
        if path and self.portable:
            return os.path.basename(os.path.normpath(path))
        return path
