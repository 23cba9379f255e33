"""The return to schooling, with a nearby college as the instrument (Card 1995)."""

import leastwise as lw

controls = "exper + I(exper^2) + black + south + smsa + married"
fits = lw.many([f"lwage ~ educ + {controls}", f"lwage ~ [educ ~ nearc4] + {controls}"], "close_college.dta")
stages = ["coefficients", "first_stage", "reduced_form"]
lw.table(fits, show=stages, keep=["educ", "nearc4"], title="Schooling", label="tab:card").save("instrumented.tex")
lw.plot_coefficients({"OLS": fits["(1)"], "2SLS": fits["(2)"]}, keep="educ", path="instrumented.pdf")
