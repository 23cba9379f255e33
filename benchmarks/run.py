"""Print the benchmarks as Markdown: python benchmarks/run.py [NAME ...]"""

import importlib
import sys

USUAL = (
    "in_memory",
    "small",
    "everyday",
    "crossed",
    "likelihood",
    "likelihood_coverage",
    "nist",
    "clusters",
    "defaults",
    "answers",
    "simulation",
    "plots",
    "trials_and_bins",
    "page",
    "files",
    "many_machines",
    "verdicts",
)

if __name__ == "__main__":
    for name in sys.argv[1:] or USUAL:
        print(f"## {name}\n\n{importlib.import_module(name).measure()}\n", flush=True)
