"""The sizes at which the source takes another route to the same result, and values that put a small table past them."""

import sys
from contextlib import contextmanager
from importlib import import_module

import pytest

THRESHOLDS = {
    "absorb.sorting.BATCH_ROWS": 64,
    "absorb.equations._EDGES": 10,
    "absorb.equations._WORTH_SPLITTING": 0,
    "design.groupings._TABLED": 4,
    "design.sample._COPIED_ROWS": 0,
    "design.sample.KEPT_VALUES": 0,
    "design.slots._FEWEST_SAVED": 1,
    "design.slots._PAIRS_PER_COLUMN": 1000,
    "estimators.solver.orthogonalisation._CHEAP_VALUES": 0,
    "inference.many._WORTH_SHARING": 0,
    "kernels.sparse._MOST_FILL": 0,
    "sources.cells.levels.RUN": 64,
    "sources.cells.levels.TABLE_SPAN": 2,
    "sources.files.file_table._LARGE_BYTES": 0,
    "sources.files.text.records.BLOCK_BYTES": 4096,
    "sources.files.packages.stata_records._BYTES": 8192,
    "sources.files.packages.statistical._CELLS": 1024,
    "sources.frames.adapters._COPIED_CELLS": 0,
    "sources.frames.memory._COPIED_BYTES": 0,
    "sources.store.HELD_BYTES": 0,
    "variance.clustering.FEW_CELLS": 0,
    "variance.leverage.groups.cluster_pairs._AT_ONCE": 1,
    "variance.leverage.groups.cluster_points._SPARSE_PAIR": 0,
    "variance.leverage.pieces.cross_products._ROWS_PER_COLUMN": 0,
    "variance.leverage.pieces.piece.PIECE_VALUES": 1024,
    "variance.leverage.block_sums.IN_CACHE": 256,
    "variance.leverage.rows.hat._IN_CACHE": 1024,
    "variance.leverage.rows.route._SETTING_UP": -1e9,
    "variance.leverage.rows.coordinate_products._NARROW": 0,
    "variance.leverage.rows.coordinate_products._WIDE": 0,
    "variance.series.time_order._PIECE": 64,
}
MOST_ROWS = 1100  # A larger table would take long in such small pieces.


@contextmanager
def moved(case):
    """A context in which about half of the thresholds are moved, also in the modules that import them."""
    with pytest.MonkeyPatch.context() as patch:
        for path, value in THRESHOLDS.items():
            if len(case.table.values) > MOST_ROWS or case.dealer.chance(path, 0.5):
                continue
            home, _, name = f"leastwise.{path}".rpartition(".")
            usual = getattr(import_module(home), name)
            modules = [home] if name.startswith("_") else [key for key in sys.modules if key.startswith("leastwise.")]
            for module in modules:
                if getattr(sys.modules[module], name, None) is usual:
                    patch.setattr(sys.modules[module], name, value)
        yield
