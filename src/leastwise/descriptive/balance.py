"""The joint test of a balance table: whether all its columns together say anything of a row's group."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Flags
from leastwise.descriptive.variables import build_complete_problem, with_dummy_as_outcome
from leastwise.design.inputs import Opened, Sampling
from leastwise.design.problem import Problem
from leastwise.design.selection import Exclusion, Rows
from leastwise.errors import LeastwiseError
from leastwise.estimators.ols import OLS
from leastwise.formula.terms import Formula
from leastwise.inference.infer import infer
from leastwise.model.results import JointTest
from leastwise.sources.table import level_names
from leastwise.variance.covariance import Vcov


class Balance(NamedTuple):
    """The test that no column differs between the groups."""

    tests: Mapping[str, JointTest]  # of each group against the first
    p_value: float  # of them all, by Bonferroni's bound if there are several
    n: int  # the rows that have every column


def _is_in_either(by: str, codes: Sequence[int], rows: Rows) -> Flags:
    return np.isin(rows.codes[by], codes)


def _test_against_first(problem: Problem, by: str, codes: Sequence[int], vcov: Vcov, level: float) -> JointTest:
    """Return the overall F test of the regression of the second group's dummy on the columns, in those two groups."""
    of_two = problem.excluding(Exclusion("another group", partial(_is_in_either, by, codes)))
    sample = of_two.sample.derive(partial(with_dummy_as_outcome, by, codes[1]))
    return infer(OLS.fit(replace(of_two, sample=sample)), vcov, level).summary.f_test


def joint_balance(
    on_columns: Formula, by: str, groups: Sequence[str], opened: Opened, sampling: Sampling, vcov: Vcov, level: float
) -> Balance | LeastwiseError:
    """Return the joint test, or else why there is none. The formula has the columns as terms, and any strata."""
    labels = level_names(opened.table.schema.labels[by])
    first, *others = map(labels.index, groups)
    try:
        problem = build_complete_problem(on_columns, opened, sampling, [by])
        tests = {labels[code]: _test_against_first(problem, by, [first, code], vcov, level) for code in others}
    except LeastwiseError as refusal:
        return refusal
    smallest = np.min([test.p_value for test in tests.values()])
    return Balance(tests, float(np.minimum(smallest * len(tests), 1.0)), problem.sample.row_counts.n)
