"""Everyday jobs under our defaults, against the faster of statsmodels and pyfixest. The worst ratios come first.

    python benchmarks/everyday.py [--rows 2000] [--source pandas] [WORD ...]

A peer reads a file with pandas. The source `command` runs each whole program on a CSV file.
"""

import argparse
import compileall
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import pandas as pd
import polars as pl
from common import duration, markdown
from jobs import FITS, JOBS, SMALL, STATES, survey

import leastwise as lw

READERS = {"csv": pd.read_csv, "dta": pd.read_stata, "parquet": pd.read_parquet}
COMMANDS = {
    "two regressors": ["ols", "y ~ x + educ"],
    "50 state dummies": ["ols", STATES],
    "state and year absorbed, clustered": ["ols", "y ~ x + educ | state + year", "--cluster", "state"],
    "iv, clustered": ["iv", "y ~ [x ~ z] + educ", "--cluster", "state"],
    "check": ["check", SMALL],
    "describe": ["describe"],
}
PEER = "import sys, jobs, pandas; jobs.JOBS[sys.argv[1]][1][int(sys.argv[2])](pandas.read_csv(sys.argv[3]))"


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def race(ours, others):
    """The shortest times of ours and of the fastest other. They take turns, so that a slow spell hits both."""
    first, peer = min(((min(seconds(p) for _ in range(1 + (seconds(p) < 0.5))), p) for p in others), key=lambda r: r[0])
    own, theirs = [seconds(ours), seconds(ours)], [first]
    while sum(theirs) < 0.3 or (len(theirs) < 3 and sum(theirs) < 1):
        theirs += [seconds(peer), seconds(peer)]
        own += [seconds(ours), seconds(ours)]
    return min(own), min(theirs)


def calls(frame, source, path):
    """For each job, ours and the peers'."""
    if source == "command":
        frame.to_csv(path, index=False)
        compileall.compile_dir(Path(lw.__file__).parent, quiet=1)  # as an installation does
        run = partial(subprocess.run, cwd=Path(__file__).parent, capture_output=True, check=True)
        for name, words in COMMANDS.items():
            peers = [[sys.executable, "-c", PEER, name, str(at), path] for at in range(len(JOBS[name][1]))]
            yield (
                name,
                partial(run, [sys.executable, "-m", "leastwise", *words, path]),
                [partial(run, p) for p in peers],
            )
        return
    data, read = pl.from_pandas(frame) if source == "polars" else frame, lambda: frame
    if source in READERS:
        frame.to_stata(path, write_index=False) if source == "dta" else getattr(frame, f"to_{source}")(
            path, index=False
        )
        data, read = path, partial(READERS[source], path)
    for name, (ours, others) in JOBS.items():
        yield name, partial(ours, data), [lambda peer=peer: peer(read()) for peer in others]
    for name, (ours, others) in FITS.items():
        yield f"{name}, printed", partial(ours, data, True), [lambda peer=peer: peer(read(), True) for peer in others]


def measure(sizes=(2000, 500_000), sources=("pandas",), words=()):
    warnings.simplefilter("ignore")
    warnings.showwarning = lambda *_: None  # statsmodels turns some back on
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for rows, source in ((int(rows), source) for rows in sizes for source in sources):
            for name, ours, others in calls(
                survey(rows), source, Path(folder, f"data.{source.replace('command', 'csv')}")
            ):
                if others and (not words or any(word in name for word in words)):
                    own, peer = race(ours, others)
                    found.append((peer / own, name, f"{rows:,}", source, duration(own), duration(peer)))
    table = [[*cells, f"{ratio:.1f}×"] for ratio, *cells in sorted(found)]
    return markdown(["job", "rows", "data", "leastwise", "fastest peer", "ratio"], table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the jobs whose names have one of these")
    parser.add_argument("--rows", type=float, action="append", help="such as 500, 50000 or 5e6")
    parser.add_argument("--source", action="append", choices=["pandas", "polars", *READERS, "command"])
    options = parser.parse_args()
    print(measure(options.rows or (2000, 500_000), options.source or ["pandas"], options.words))
