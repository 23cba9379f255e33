"""Small classes in kindergarten, from Tennessee's Project STAR as the R package AER has it: a trial."""

import leastwise as lw

pupils = ["gender", "lunchk", "experiencek"]
lw.descriptives("star.csv", pupils, by="stark", strata="schoolidk", title="Balance").save("balance.tex")
fits = lw.many([f"{score} ~ stark | schoolidk" for score in ("readk", "mathk", "read3", "math3")], "star.csv")
exact = [fit.test("stark", method="permutation", strata="schoolidk", reps=999, seed=1) for fit in fits.values()]
options = {"transpose": True, "adjust": "holm", "stats": ["mean_control", "n"], "rows": {"Permutation test": exact}}
lw.table(fits, **options, title="Class size and scores", label="tab:star").save("trial.tex")
lw.plot_coefficients({fit.summary().outcome: fit for fit in fits.values()}, path="trial.pdf")
