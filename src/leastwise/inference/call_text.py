"""The call that makes a fit, or a variation on it, in Python or for the shell."""

import json
import os
import re
import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from leastwise.model.model import Model
from leastwise.options import FITTING, flag


def _python(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _word(value: Any) -> str:
    """In double quotes, which every shell reads alike. What they cannot hold everywhere is quoted for this system."""
    text = str(value)
    if re.fullmatch(r"[\w@+=:,./-]+", text):
        return text
    if sys.platform == "win32":  # A doubled quote keeps cmd within quotes, and backslashes count only before a quote.
        return '"' + re.sub(r'(\\+)(?="|$)', r"\1\1", text).replace('"', '""') + '"'
    return shlex.quote(text) if re.search(r'["$`\\]|!(?!=)', text) else f'"{text}"'


def _single_quoted(expression: str) -> str:
    """The same formula or condition, fit to stand within double quotes."""
    return expression if set(expression) & set("'`\\") else expression.replace('"', "'")


@dataclass(frozen=True)
class Replication:
    model: Model
    shell: bool = False
    portable: bool = False  # whether it is for others to read, and so names the file without its folder

    def options(self) -> dict[str, Any]:
        """Those that differ from the defaults."""
        model, vcov, estimates = self.model, self.model.vcov, self.model.estimates
        sampling = estimates.sampling
        default = estimates.estimator.variances.suiting(
            vcov.cluster or replace(sampling, cluster=()).clusters, vcov.time
        )
        values = {
            **estimates.parameters,
            **vars(estimates.sampling),
            **(model.origin.options if model.origin else {}),
            "vcov": None if vcov.variance is default else vcov.name,
            "cluster": None
            if vcov.cluster == (sampling.panel,)
            else vcov.cluster[0]
            if len(vcov.cluster) == 1
            else list(vcov.cluster),
            "where": (model.origin and model.origin.where) or sampling.where,
            "lags": vcov.lags,
            "df": vcov.df,
            "method": vcov.method,
            "level": None if model.level == 0.95 else model.level,
            "threads": None,  # Where the work runs changes no result.
            "scheduler": None,
        }
        names = (*estimates.estimator.options, *FITTING)
        return {name: values[name] for name in names if values.get(name) not in (None, [])}

    def fit(self, verb: str | None = None, formula: str | None = None, /, **changes: Any) -> str:
        """An option set to None is left out."""
        estimates, origin = self.model.estimates, self.model.origin and self.model.origin.path
        if origin and self.portable:
            origin = os.path.basename(os.path.normpath(origin))
        verb, formula = verb or estimates.estimator.name, " ".join((formula or estimates.design.formula.text).split())
        options = {name: value for name, value in (self.options() | changes).items() if value is not None}
        if not self.shell:
            keywords = (f"{name}={_python(value)}" for name, value in options.items())
            return f"lw.{verb}({', '.join([_python(formula), _python(origin) if origin else 'data', *keywords])})"
        words = ["leastwise", verb.replace("_", "-"), _single_quoted(formula), origin or "DATA"]
        for name, value in options.items():
            if name == "where":
                value = _single_quoted(value)
            if isinstance(value, Mapping):
                value = [f"{key}={item}" for key, item in value.items()]
            if isinstance(value, tuple):  # A pair of numbers, of which the first may look like a flag.
                words.append(f"{flag(name)}={','.join(map(str, value))}")
                continue
            for item in value if isinstance(value, list) else [value]:
                words += [flag(name), item]
        return " ".join(map(_word, words))

    def method(self, name: str, option: str, value: str) -> str:
        """A method of the fit, whose command takes the method's first argument as `option`."""
        return self.fit(name, **{option: value}) if self.shell else f"fit.{name}({_python(value)})"
