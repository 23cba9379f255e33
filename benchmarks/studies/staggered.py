"""Castle-doctrine laws and homicide (Cheng and Hoekstra 2013): a staggered difference in differences."""

import polars as pl

import leastwise as lw

castle = lw.read("castle.dta").with_columns(first=pl.col("year").filter(pl.col("post") == 1).min().over("sid"))
panel = {"panel": "sid", "time": "year", "first_treated": "first", "sampling_weights": "popwt", "bins": (-4, 3)}
designs = {"Two-way": {"pooled": True}, "By cohort": {}, "Not yet treated": {"controls": "not yet"}}
fits = {name: lw.event_study("l_homicide ~ 1", castle, **panel, **design) for name, design in designs.items()}
lw.table(fits, stats=["n", "pre_trend"], title="Castle laws and homicide", label="tab:castle").save("staggered.tex")
lw.plot_coefficients(fits, path="staggered.pdf")
