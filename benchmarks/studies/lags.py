"""The personal tax exemption and fertility (Whittington, Alm and Peters 1990): a distributed lag."""

import leastwise as lw

fits = lw.many([f"diff(gfr) ~ lag(diff(pe), 0:{last}) + ww2 + pill" for last in (2, 4)], "fertil3.csv", time="year")
sums = [fit.estimate(f"sum(lag(diff(pe), 0:{last}))") for fit, last in zip(fits.values(), (2, 4), strict=True)]
lw.table(fits, drop="Intercept", rows={"Sum of the lags": sums}, title="Fertility", label="tab:lags").save("lags.tex")
lw.plot_coefficients(fits, cumulative=True, path="lags.pdf")
