"""Jobs drawn at random across features, sizes and sources, each beside its fastest peer. The worst ratios come first.

    python benchmarks/crossed.py [SEED [COUNT [VCOV]]]

The other benchmarks time one feature at a time, and this one finds what is slow where features meet. The peers use HC1
or CR1, so under the variance `stata` both sides do the same work. fixest takes part if the Rscript on PATH, or the one
that FIXEST_RSCRIPT names, has it and data.table.
"""

import argparse
import compileall
import contextlib
import io
import json
import math
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import warnings
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import polars as pl
from common import best, duration, isolated, markdown, peak_mb
from crossed_jobs import Draw, command_words, draws, fixest_job, our_job, panel, peer_job, python_peers

import leastwise as lw

PATIENCE = 15  # seconds, after which a call is given up
HERE = Path(__file__).parent
PEER_PROGRAM = "import sys, crossed_jobs; crossed_jobs.peer_program(*sys.argv[1:])"
run = partial(subprocess.run, cwd=HERE, capture_output=True, check=True)


class Outcome(NamedTuple):
    ratio: float
    cells: list


@contextlib.contextmanager
def patience():
    """Raise a TimeoutError in whatever runs for too long."""

    def give_up(*_):
        raise TimeoutError

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(PATIENCE)
    try:
        yield
    finally:
        signal.alarm(0)


def seconds(call):
    """The best of a few runs, or infinity if one is given up."""
    try:
        return best(patience()(call), repeats=7, budget=0.3)[0]
    except TimeoutError:
        return math.inf


def our_seconds(draw, frame, path):
    if draw.source == "command":
        return seconds(partial(run, [sys.executable, "-m", "leastwise", *command_words(draw), path]))
    return seconds(partial(our_job, draw, frame if draw.source == "frame" else path))


def our_peak_mb(fields, path):
    """The peak memory of a process that does the job once. It includes Python, and a frame if that is the source."""
    warnings.simplefilter("ignore")
    draw = Draw(**fields)
    data = panel(draw) if draw.source == "frame" else path
    with contextlib.suppress(TimeoutError), patience():
        our_job(draw, data)
    return peak_mb()


def peer_seconds(peer, draw, frame, path):
    if draw.source == "command":
        return seconds(partial(run, [sys.executable, "-c", PEER_PROGRAM, peer, json.dumps(asdict(draw)), path]))
    read = {"frame": lambda _: frame, "CSV": pd.read_csv, "Parquet": pd.read_parquet}[draw.source]
    with contextlib.redirect_stdout(io.StringIO()):
        return seconds(lambda: peer_job(peer, draw, read(path)))


@cache
def rscript():
    """An Rscript that has fixest and data.table, or None."""
    program = shutil.which(os.environ.get("FIXEST_RSCRIPT", "Rscript"))
    has_both = program and run([program, "-e", "library(fixest); library(data.table)"], check=False).returncode == 0
    return program if has_both else None


def fixest_seconds(draw, path):
    words = [rscript(), HERE / "peers.R", "crossed", path, draw.source, *fixest_job(draw)]
    if draw.source == "command":
        return seconds(partial(run, words))
    try:
        return float(run(words, timeout=2 * PATIENCE).stdout)  # It times two runs itself.
    except subprocess.TimeoutExpired:
        return math.inf


def fastest_peer(draw, frame, path):
    """The name and the time of the fastest peer that can do the job."""
    timers = {peer: partial(peer_seconds, peer, draw, frame, path) for peer in python_peers(draw)}
    if draw.source != "Parquet" and fixest_job(draw) and rscript():
        timers["fixest"] = partial(fixest_seconds, draw, path)
    times = {}
    for peer, timer in timers.items():
        try:
            times[peer] = timer()
        except Exception as error:  # Each peer has its own ways to refuse a degenerate model.
            print(f"{peer} failed on {draw}: {error!r:.100}", file=sys.stderr)
    return min(times.items(), key=lambda entry: entry[1], default=(None, math.inf))


def shown(time):
    return duration(time) if time < math.inf else f"over {PATIENCE} s"


def race(draw, folder):
    """The draw's row of the table, or None if we refuse the model or no peer can fit it."""
    frame = panel(draw)
    path = str(Path(folder, "data.parquet" if draw.source == "Parquet" else "data.csv"))
    if draw.source == "Parquet":
        frame.to_parquet(path, index=False)
    elif draw.source != "frame" or rscript():
        pl.from_pandas(frame).write_csv(path)
    try:
        ours = our_seconds(draw, frame, path)
    except (lw.LeastwiseError, subprocess.CalledProcessError) as error:
        print(f"leastwise refused {draw}: {getattr(error, 'stderr', error)}", file=sys.stderr)
        return None
    peer, theirs = fastest_peer(draw, frame, path)
    if peer is None:
        return None
    megabytes = isolated("crossed", "our_peak_mb", asdict(draw), path)
    # A call that was given up counts as if it had ended then.
    ratio = min(theirs, PATIENCE) / min(ours, PATIENCE)
    return Outcome(ratio, [str(draw), shown(ours), f"{megabytes:,.0f} MB", peer, shown(theirs), f"{ratio:.2f}×"])


def measure(seed=0, count=60, vcov=None):
    warnings.simplefilter("ignore")
    warnings.showwarning = lambda *_: None  # statsmodels turns some back on
    compileall.compile_dir(Path(lw.__file__).parent, quiet=1)  # as an installation does
    outcomes = []
    with tempfile.TemporaryDirectory() as folder:
        for draw in draws(seed, count, vcov):
            if outcome := race(draw, folder):
                print(f"{outcome.ratio:6.2f}× {draw}", file=sys.stderr)
                outcomes.append(outcome)
    outcomes.sort()
    ratios = [outcome.ratio for outcome in outcomes]
    header = ["job", "leastwise", "peak memory", "fastest peer", "its time", "ratio"]
    table = markdown(header, [outcome.cells for outcome in outcomes])
    summary = f"the least ratio is {min(ratios):.2f}× and the median {statistics.median(ratios):.2f}×"
    return f"{table}\n\nSeed {seed}, {len(outcomes)} of {count} draws timed: {summary}."


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("seed", type=int, nargs="?", default=0)
    parser.add_argument("count", type=int, nargs="?", default=60, help="how many jobs to draw")
    parser.add_argument("vcov", nargs="?", help="our variance, if not the default")
    print(measure(**vars(parser.parse_args())))
