"""The call that makes a fit, or a variation on it, in Python or for the shell."""

import json
import os
import re
import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from leastwise.design.inputs import Sampling
from leastwise.estimators.registry import ESTIMATORS
from leastwise.model.model import Model
from leastwise.options import FITTING, SAMPLING, flag, given, user_defaults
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
        write = _shell_command if self.shell else _python_call
        return write(verb, formula, self._path(), options)

    def method(self, name: str, option: str, value: str) -> str:
        """Return the call of a method of the fit, whose command takes the method's first argument as `option`."""
        if self.shell:
            return self.fit(name, **{option: value})
        return f"fit.{name}({_python_literal(value)})"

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
        path = self.model.origin.path if self.model.origin else None
        if path and self.portable:
            return os.path.basename(os.path.normpath(path))
        return path


def _python_literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _python_call(verb: str, formula: str, path: str | None, options: Mapping[str, Any]) -> str:
    """Return the call as it is written in Python."""
    data = _python_literal(path) if path else "data"
    keywords = [f"{name}={_python_literal(value)}" for name, value in options.items()]
    arguments = ", ".join([_python_literal(formula), data, *keywords])
    return f"lw.{verb}({arguments})"


def _shell_command(verb: str, formula: str, path: str | None, options: Mapping[str, Any]) -> str:
    """Return the call as it is typed in a shell."""
    words = ["leastwise", verb.replace("_", "-"), _single_quoted(formula), path or "DATA"]
    for name, value in options.items():
        words += _option_words(name, value)
    return " ".join(map(_word, words))


def _option_words(name: str, value: Any) -> list[Any]:
    """Return an option as it is given to the command, where a list repeats the flag."""
    if name == "where":
        value = _single_quoted(value)
    if isinstance(value, tuple):  # A pair of numbers, of which the first may look like a flag.
        return [f"{flag(name)}={','.join(map(str, value))}"]
    if isinstance(value, Mapping):
        value = [f"{key}={item}" for key, item in value.items()]
    items = value if isinstance(value, list) else [value]
    return [word for item in items for word in (flag(name), item)]


def _word(value: Any) -> str:
    """Return a value as one word of a command.

    Every shell reads double quotes alike. What they cannot hold everywhere is quoted for this system.
    """
    text = str(value)
    if re.fullmatch(r"[\w@+=:,./-]+", text):
        return text
    if sys.platform == "win32":
        # A doubled quote keeps cmd within quotes, and backslashes count only before a quote.
        escaped = re.sub(r'(\\+)(?="|$)', r"\1\1", text)
        return '"' + escaped.replace('"', '""') + '"'
    if re.search(r'["$`\\]|!(?!=)', text):
        return shlex.quote(text)
    return f'"{text}"'


def _single_quoted(expression: str) -> str:
    """Return the same formula or condition, fit to stand within double quotes."""
    if set(expression) & set("'`\\"):
        return expression
    return expression.replace('"', "'")
