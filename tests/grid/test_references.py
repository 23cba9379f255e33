"""Drawn tables against dense formulas. An error that every route to a result shares passes the grid's comparisons."""

import numpy as np
import pytest
from grid.dealing import Dealer
from grid.tables import draw_table
from naive import Dense, close, with_constant

import leastwise as lw

COLUMNS = ["y", "x", "size", "h", "w", "f", "unit", "period", "region"]


@pytest.fixture(params=range(4))
def rows(request):
    values = draw_table(Dealer(seed=0, number=request.param), is_series=False).values[COLUMNS]
    return values.dropna().query("w > 0 and f > 0").reset_index(drop=True)


@pytest.mark.parametrize("option", ["freq_weights", "sampling_weights"])
def test_slopes_and_means_are_weighted_averages(rows, option, any_blocks):
    design = with_constant(rows.x, rows.x**2, rows.x * rows["size"])
    derivative = np.column_stack([0 * rows.x, np.ones(len(rows)), 2 * rows.x, rows["size"]])
    dense = Dense(design, rows.y.to_numpy(), **{"counts" if option == "freq_weights" else "weights": rows.f.to_numpy()})
    fit = lw.ols("y ~ x + x^2 + x:size", rows, vcov="HC1", **{option: "f"})

    for margins, each_row in [(fit.slopes("x"), derivative), (fit.means(), design)]:
        contrast = np.average(each_row, axis=0, weights=rows.f)
        close(margins.tidy()["estimate"], [contrast @ dense.coef])
        if option == "freq_weights":
            close(margins.tidy()["std_error"], [np.sqrt(contrast @ dense.variance("HC1") @ contrast)])


@pytest.mark.parametrize("second", ["period", "region"], ids=["a row in each cell", "several rows in some"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_two_way_cr3_is_three_jackknives(rows, second, weights):
    design = with_constant(rows.x, rows["size"], rows.h)
    cells = rows.groupby(["unit", second]).ngroup()

    def jackknife(groups):
        return Dense(design, rows.y.to_numpy(), groups, weights and rows[weights].to_numpy()).variance("CR3")

    by_unit = jackknife(rows.unit)
    by_second = jackknife(rows[second])
    both = by_unit + by_second - jackknife(cells)
    largest = np.max([variance.diagonal() for variance in (both, by_unit, by_second)], axis=0)

    fit = lw.ols("y ~ x + size + h", rows, vcov="CR3", cluster=["unit", second], weights=weights)
    close(fit.se, np.sqrt(largest))
