"""Processor time of lags, and of event studies against R: python benchmarks/lags_and_events.py [RSCRIPT]"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from common import agree, duration, markdown, times

import leastwise as lw

PANEL = {"panel": "unit", "time": "year"}
IN_R = """
arguments <- commandArgs(TRUE)
files <- list.files(arguments[1], full.names = TRUE)
data <- as.data.frame(setNames(lapply(files, readBin, "double", file.size(files[1]) / 8), basename(files)))
data$since <- ifelse(is.na(data$first), -1, data$year - data$first)
data$cohort <- ifelse(is.na(data$first), 9999, data$first)
data$first[is.na(data$first)] <- 0
by_fixest <- function(model, term) {
  capture.output(print(fit <- fixest::feols(model, data, cluster = ~unit)))
  coef(fit)[[term]]
}
by_did <- function() {
  cells <- did::att_gt("y", "year", "unit", "first", data = data, base_period = "universal")
  terms <- did::aggte(cells, "dynamic")
  terms$att.egt[terms$egt == 0]
}
job <- switch(
  arguments[2],
  did = by_did,
  i = function() by_fixest(y ~ i(since, ref = -1) | unit + year, "since::0"),
  sunab = function() by_fixest(y ~ sunab(cohort, year) | unit + year, "year::0")
)
invisible(loadNamespace(if (arguments[2] == "did") "did" else "fixest"))
spent <- system.time(estimate <- job())
cat(sprintf("[%.6g, %.15g]\\n", spent[[1]] + spent[[2]], estimate))
"""


def panel(rows, periods=20, cohorts=10):
    """A balanced panel with so many cohorts beside those never treated, and a weight for each unit."""
    random = np.random.default_rng(0)
    units = rows // periods
    unit, year = np.indices((units, periods)).reshape(2, -1)
    first = random.choice([np.nan, *range(periods // 4, periods // 4 + cohorts)], units)[unit]
    x, y = random.normal(size=(2, rows))
    weight = random.lognormal(size=units)[unit]
    return pl.DataFrame(
        {"unit": unit, "year": year, "first": first, "x": x, "y": y, "weight": weight}, nan_to_null=True
    )


def least(call):
    """Of two runs, summed over threads, with the printed summary."""
    spent = []
    for _ in range(2):
        start = time.process_time()
        repr(fit := call())
        spent.append(time.process_time() - start)
    return min(spent), fit


def in_r(data, rscript, peer):
    """A peer's processor time, and its estimate for the first treated period."""
    with tempfile.TemporaryDirectory() as folder:
        for column in data.select("unit", "year", "first", "y"):
            column.cast(pl.Float64).to_numpy().tofile(Path(folder, column.name))
        limit = partial(resource.setrlimit, resource.RLIMIT_DATA, (12 << 30,) * 2)
        done = subprocess.run([rscript, "-e", IN_R, folder, peer], stdout=subprocess.PIPE, preexec_fn=limit, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def events(rscript, periods, cohorts):
    """The time of each design, band included, beside the peers that estimate the same."""
    data = panel(10**6, periods, cohorts)
    study = partial(lw.event_study, "y ~ 1", data, **PANEL, first_treated="first")
    peers = {peer: in_r(data, rscript, peer) for peer in ("did", "sunab", "i")}
    designs = {
        "by cohort": ({}, ["did", "sunab"]),
        "by cohort, `stata`": ({"vcov": "stata"}, ["did", "sunab"]),
        "`pooled`": ({"pooled": True}, ["i"]),
        "`pooled`, `stata`": ({"pooled": True, "vcov": "stata"}, ["i"]),
        "`not yet`": ({"controls": "not yet"}, []),
    }
    rows = []
    for name, (options, alike) in designs.items():
        ours, fit = least(partial(study, **options))
        weighted, _ = least(partial(study, **options, sampling_weights="weight"))
        for peer in alike:
            agree(fit.coef["event[0]"], peers[peer][1], 1e-5)
        fastest = min(peers[peer][0] for peer in alike or ["did"])
        rows.append([name, duration(ours), times(fastest / ours), times(weighted / ours)])
    theirs = ", ".join(f"{peer} {duration(seconds)}" for peer, (seconds, _) in peers.items())
    table = markdown(["design", "leastwise", "faster by", "cost of sampling weights"], rows)
    return f"{periods} periods and {cohorts} cohorts: {theirs}\n\n{table}"


def lagged(data):
    return data.with_columns(pl.col("x").shift(k).over("unit").alias(f"x{k}") for k in (1, 2))


def lags():
    data = panel(10**7)
    ready, shuffled = lagged(data), data.sample(fraction=1, shuffle=True, seed=0)
    by_hand = partial(lw.ols, "y ~ x + x1 + x2", vcov="HC1")
    ours = partial(lw.ols, "y ~ lag(x, 0:2)", **PANEL, vcov="HC1")
    pairs = {
        "in order, against ready-made columns": (lambda: ours(data), lambda: by_hand(ready)),
        "the same with CR2": (lambda: ours(data, vcov="CR2"), lambda: by_hand(ready, vcov="CR2", cluster="unit")),
        "in order, against Polars first": (lambda: ours(data), lambda: by_hand(lagged(data))),
        "shuffled, against Polars first": (
            lambda: ours(shuffled),
            lambda: by_hand(lagged(shuffled.sort("unit", "year"))),
        ),
    }
    rows = []
    for name, calls in pairs.items():
        spent, fits = zip(*map(least, calls), strict=True)
        agree(*(fit.se["x"] for fit in fits))
        rows.append([name, *map(duration, spent), f"{spent[0] / spent[1]:.1f}"])
    return markdown(["rows", "`lag`", "by hand", "ratio"], rows)


if __name__ == "__main__":
    rscript = sys.argv[1] if sys.argv[1:] else "Rscript"
    print(lags(), events(rscript, 10, 6), events(rscript, 20, 10), sep="\n\n")
