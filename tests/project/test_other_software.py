"""The options that the docs give for statsmodels' numbers."""

import pytest
import statsmodels.formula.api as smf
from naive import close

import leastwise as lw

FORMULA, FIRMS = "invest ~ value + capital", lw.example("grunfeld").to_pandas()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"vcov": "classical"}, {}),
        ({"vcov": "stata"}, {"cov_type": "HC1", "use_t": True}),
        ({"vcov": "HC1", "df": "normal"}, {"cov_type": "HC1"}),
        ({"vcov": "HC3"}, {"cov_type": "HC3", "use_t": True}),
        ({"df": "residual"}, {"cov_type": "HC2", "use_t": True}),
        (
            {"vcov": "stata", "cluster": "year"},
            {"cov_type": "cluster", "use_t": True, "cov_kwds": {"groups": FIRMS["year"]}},
        ),
        (
            {"vcov": "HAC", "lags": 4},
            {"cov_type": "HAC", "use_t": True, "cov_kwds": {"maxlags": 4, "use_correction": True}},
        ),
    ],
)
@pytest.mark.parametrize("weights", [None, "capital"])
def test_statsmodels(ours, theirs, weights):
    fit = lw.ols(FORMULA, FIRMS, weights=weights, **ours)
    expected = smf.wls(FORMULA, FIRMS, weights=FIRMS[weights] if weights else 1.0).fit(**theirs)
    close(fit.se, expected.bse.to_numpy())
    close(fit.p_value, expected.pvalues.to_numpy(), 1e-7)


def test_clustered_errors_count_dummies_and_not_nested_effects():
    dummies, absorbed = f"{FORMULA} + C(firm)", f"{FORMULA} | firm"
    theirs = smf.ols(dummies, FIRMS).fit(cov_type="cluster", cov_kwds={"groups": FIRMS["firm"].factorize()[0]})
    stata = [lw.ols(formula, FIRMS, cluster="firm", vcov="stata").se["value"] for formula in (dummies, absorbed)]
    close(stata, [theirs.bse["value"], 0.015108267], 1e-7)  # The second is fixest's.
    close(*(lw.ols(formula, FIRMS, cluster="firm").se["value"] for formula in (dummies, absorbed)))
