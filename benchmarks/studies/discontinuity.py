"""A cash transfer and support for the government (Manacorda, Miguel and Vigorito 2011): a discontinuity."""

import leastwise as lw

line = "Support ~ Participation * Income_Centered"
fits = lw.many([line, f"{line} + Participation * I(Income_Centered^2)", f"{line} + Education + Age"], "transfers.csv")
lw.table(fits, keep="Participation", stats=["n", "mean_control"], title="Support", label="tab:rd").save(
    "discontinuity.tex"
)
fits["(1)"].plot("binned", x="Income_Centered", by="Participation", bins=15, path="discontinuity.pdf")
