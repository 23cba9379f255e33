"""The call that makes a fit, or a variation on it, in Python or for the shell."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from leastwise.design.inputs import Sampling
from leastwise.estimators.ols import OLS
from leastwise.estimators.registry import ESTIMATORS, ESTIMATORS_FOR_MANY
from leastwise.inference.call_spelling import Verbatim, python_call, shell_command, single_quoted
from leastwise.model.model import Model
from leastwise.options import FITTING, SAMPLING, given, user_defaults
from leastwise.variance.registry import built_in_variance

_DEFAULT_LEVEL = 0.95


class Suggestion(NamedTuple):
    """Something to try next, as a call to copy and as values that a program can apply.

    It is either another fit, which has a `formula`, or a question to the same fit, which has a `method`.
    """

    label: str  # a few words, as for a button
    call: str
    estimator: str | None = None
    formula: str | None = None
    changes: Mapping[str, Any] | None = None  # to the fit's options; None takes an option away
    blank: str | None = None  # the option, or "formula", that holds only a placeholder for the user to replace
    method: str | None = None
    argument: str | None = None  # the method's first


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
        options = self._changed_options(verb, changes)
        if self.shell:
            return shell_command(verb, [single_quoted(formula), self._path() or "DATA"], options)
        return python_call(f"lw.{verb}", [formula, self._path() or Verbatim("data")], options)

    def command(self, verb: str, /, **options: Any) -> str:
        """Return a command that fits the model and goes on to do more, as plot does. It needs `shell`."""
        estimator = self.model.estimates.estimator
        has_own_option = estimator.link.is_identity and estimator.options.keys() & self.options()
        is_implied = estimator is OLS or estimator.instrumented or has_own_option
        return self.fit(verb, estimator=None if is_implied else estimator.name, **options)

    def shared_by_many(self) -> tuple[str, dict[str, Any]] | None:
        """Return the data and the options with which `many` gives this fit, or None if it has no such estimator."""
        estimator = self.model.estimates.estimator
        is_implied = estimator is OLS or estimator.instrumented
        if not is_implied and estimator.name not in ESTIMATORS_FOR_MANY:
            return None
        options = self._changed_options(estimator.name, {"estimator": None if is_implied else estimator.name})
        return self._path() or "DATA", options

    def suggest_fit(
        self,
        label: str,
        *,
        estimator: str | None = None,
        formula: str | None = None,
        blank: str | None = None,
        **changes: Any,
    ) -> Suggestion:
        """Return the suggestion of this fit with another estimator, formula or options."""
        estimator = estimator or self.model.estimates.estimator.name
        formula = " ".join((formula or self.model.estimates.design.formula.text).split())
        options = self._changed_options(estimator, changes)
        call = self.fit(estimator, formula, **changes)
        return Suggestion(label, call, estimator, formula, {name: options.get(name) for name in changes}, blank)

    def suggest_method(self, label: str, method: str, option: str, argument: str) -> Suggestion:
        """Return the suggestion of a method of the fit, whose command takes the method's first argument as `option`."""
        if not self.shell:
            call = python_call(f"fit.{method}", [argument], {})
        elif method == "test":  # It has no command of its own.
            call = self.fit(test=argument)
        else:
            call = self.command(method, **{option: argument})
        return Suggestion(label, call, method=method, argument=argument)

    def _changed_options(self, verb: str, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Return the options that a call must give, after these changes."""
        options = {name: value for name, value in {**self.options(), **changes}.items() if value is not None}
        if user_defaults().vcov and "vcov" not in options:
            # Without it, the call would take the user's default and not the variance that is meant.
            estimator = ESTIMATORS.get(verb, self.model.estimates.estimator)
            sampling = Sampling(**given(options, SAMPLING))
            options["vcov"] = built_in_variance(sampling, estimator.variances, options.get("lags")).name
        return options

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
