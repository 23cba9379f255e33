"""The C loops for absorbed effects against their twins and dense algebra, on seeded random tables."""

import numpy as np
import pytest
from scipy.linalg import block_diag

from leastwise.kernels import absorbing, blocks, sparse
from leastwise.kernels.cell_table import LANES, BlockEffects, Cells, Part

pytestmark = pytest.mark.skipif(not absorbing.compiled, reason="the C kernel is not in use")
seeds = pytest.mark.parametrize("seed", range(36))


def near(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


@pytest.fixture
def agree(monkeypatch):
    """Runs a function on the C and then on the twins."""

    def both(function):
        found = function()
        with monkeypatch.context() as patch:
            patch.setattr(absorbing, "compiled", False)
            for own, twin in zip(found, function(), strict=True):
                near(own, twin)

    return both


def table(seed):
    """Cells with 1 to 3 parts, 0 to 2 columns of basis and perhaps values; and a border between two parts."""
    random, parts, ranks = np.random.default_rng(seed), 1 + seed % 3, seed // 3 % 3
    sizes, starts = random.integers(2, 9, random.integers(1, 25)), np.append(0, random.integers(1, 12, parts).cumsum())
    columns = random.integers(starts[:-1, None], starts[1:, None], (parts, sizes.sum())).astype(np.int32)
    basis = np.vstack([np.linalg.qr(random.normal(size=(n, ranks)))[0] for n in sizes]).T.copy() if ranks else None
    values = random.normal(size=columns.shape) if seed // 9 % 2 else None
    cells = Cells(np.append(0, sizes.cumsum()), basis, columns, values, int(starts[-1]))
    return random, cells, int(random.choice(starts))


def metric(random, cells, border):
    root = random.normal(size=(border, border)) / 40
    return root @ root.T, random.random(cells.width - border) / 200


def graph(random):
    nodes = int(random.integers(2, 40))
    left = random.integers(nodes, size=random.integers(1, 80))
    ends = np.array([left, (left + random.integers(1, nodes, len(left))) % nodes], dtype=np.int32)
    return ends, random.uniform(0.5, 2, len(left)), nodes


@seeds
def test_rows_in_any_order(agree, seed):
    random = np.random.default_rng(seed)
    size, count = random.integers(1, 300, 2)
    levels, values = random.integers(count, size=(3, size), dtype=np.int32), random.normal(size=(LANES, size))
    effects, sizes = random.normal(size=(3, count, LANES)), np.bincount(levels[0], minlength=count)
    parts = [Part(*part) for part in zip(levels, (None, values[0], None), effects, strict=True)][: 1 + seed % 3]

    def run():
        sums, free, out = np.zeros((3, count)), sizes.cumsum() - sizes, np.empty((1 + seed % LANES, size))
        absorbing.tally(levels[0], None, sums[0])
        absorbing.tally(levels[0], values[0], sums[1])
        absorbing.lower(levels[0], values[0], sums[2])
        absorbing.subtract(values[: len(out)], parts, out)
        found = [sums, out, places := absorbing.places(levels[0], free), free]
        for column in (values[0], levels[1]):
            absorbing.put(places, column, moved := np.empty_like(column))
            found += [moved, absorbing.gather(column, levels[2] - 1)]
        triangles = np.triu(np.random.default_rng(0).normal(size=(count, 3, 3))).transpose(1, 2, 0)
        found.append(absorbing.mix(triangles.copy(), levels[0], values[:3].copy()))
        found.append(absorbing.mix(triangles.copy(), None, effects.reshape(3, -1).copy(), lower=True))
        return [*found, absorbing.components(levels[0], levels[1], count)]

    agree(run)


@pytest.mark.parametrize("kind", [np.int8, np.int16, np.int32, np.float64])
@pytest.mark.parametrize("share", [0.0, 0.5, 0.97, 1.0])
@pytest.mark.parametrize("size", [1, 8, 203])
def test_compressing_keeps_the_flagged_values(kind, share, size):
    random = np.random.default_rng(size)
    values, kept = random.integers(-100, 100, size).astype(kind), random.random(size) < share
    np.testing.assert_array_equal(absorbing.compress(values, kept, kept.sum()), values[kept], strict=True)
    with pytest.raises(ValueError, match="shape"):
        absorbing.compress(values, kept, kept.sum() - 1)


@seeds
def test_runs(agree, seed):
    random, cells, border = table(seed)
    v, weights = random.normal(size=(cells.width, LANES)), metric(random, cells, border)

    def run():
        along, out = np.empty((cells.ranks, (len(cells.bounds) - 1) * LANES)), np.zeros((3, *v.shape))
        sweep = absorbing.sweeper(cells)
        sweep(v, along, out[0])
        sweep(v, None, out[1])
        sweep(None, along, out[2])
        return along, out, *absorbing.schur(cells, border, 0)[:2], absorbing.leverages(cells, *weights)

    agree(run)


@pytest.mark.parametrize("seed", [0, 1, 2, 18, 19, 20])
def test_the_edges_make_up_the_rest_of_the_equations(seed):
    _, cells, _ = table(seed)
    border, (a, b) = int(cells.columns[-1].min()), (matrix.toarray() for matrix in sparse.matrices(cells))
    found = absorbing.schur(cells, border, 1000)
    rest = (b - a @ (a.T @ b))[:, border:]
    near(sparse.laplacian(found.ends, found.weights, rest.shape[1]).toarray(), rest.T @ rest)


def own_blocks(seed):
    """Return clusters that cut across the levels of A as the kernel takes them, and the whole hat matrix."""
    random, cells, border = table(seed)
    a, b = (matrix.toarray() for matrix in sparse.matrices(cells))
    size, is_weighted = len(a), seed % 2
    inverse, beyond = metric(random, cells, border)
    rest = b - a @ (a.T @ b)
    plain = a @ a.T + rest @ block_diag(inverse, np.diag(beyond)) @ rest.T
    features = random.normal(size=((1 + seed % 7) * (1 + is_weighted), size)) / 30
    hat, weights, roots, weighted = plain + features.T @ features, None, None, (None, None)
    order = random.permutation(size)
    if is_weighted:
        weights, weighted = random.uniform(0.5, 2, size), metric(random, cells, border)
        roots, of_b = np.sqrt(weights), plain - a @ a.T
        spread = plain * weights @ plain - of_b * weights @ of_b
        spread += rest @ block_diag(weighted[0], np.diag(weighted[1])) @ rest.T
        hat = (plain * np.add.outer(weights, weights) - spread) / np.outer(roots, roots)
        hat += features.T @ np.roll(features, len(features) // 2, axis=0)
        roots = roots[order]
    bounds = np.append(np.arange(0, size, 1 + seed % 5), size)
    rows = Cells(bounds, *(None if part is None else part.take(order, axis=1) for part in cells[1:4]), cells.width)
    runs = np.repeat(np.arange(len(cells.bounds) - 1, dtype=np.int32), np.diff(cells.bounds))[order]
    effects = BlockEffects(cells, rows, runs, None, weights, roots, inverse, beyond, *weighted, False)
    return blocks.OwnBlocks(bounds, features.take(order, axis=1), is_weighted, effects), hat[np.ix_(order, order)]


@seeds
@pytest.mark.parametrize("power", [0.5, 1.0])
def test_each_block_and_its_inverse_powers(seed, power):
    own, hat = own_blocks(seed)
    vectors = np.random.default_rng(seed).normal(size=(1 + seed % 6, len(hat)))
    product = blocks.times(own, vectors)
    adjusted, is_unsettled = blocks.inverse_power(own, vectors, power, 1e-12, 1e-3)
    for rows, has_failed in zip(map(slice, own.bounds[:-1], own.bounds[1:]), is_unsettled, strict=True):
        near(product[:, rows], vectors[:, rows] @ hat[rows, rows])
        values, axes = np.linalg.eigh(hat[rows, rows])
        assert has_failed == (values.max() > 1 - 1e-3)
        if not has_failed:
            near(adjusted[:, rows], vectors[:, rows] @ (axes * (1 - values) ** -power @ axes.T))


@seeds
def test_sums_within_runs(agree, seed):
    random, cells, _ = table(seed)
    left, right = random.normal(size=(2, 3, cells.bounds[-1]))
    agree(lambda: [absorbing.run_sums(cells.bounds, left), absorbing.run_sums(cells.bounds, left, right)])


@seeds
def test_the_laplacian_and_its_factor(agree, seed):
    ends, weights, nodes = graph(random := np.random.default_rng(seed))
    v, matrix = random.normal(size=(nodes, LANES)), sparse.laplacian(ends, weights, nodes).toarray()
    agree(lambda: [absorbing.laplacian(ends, weights, nodes)(v)])
    roots = absorbing.components(*ends, nodes)
    solve = absorbing.factor(ends, weights, roots)
    solved = np.column_stack([solve(np.repeat(column[:, None], LANES, 1))[:, 0] for column in matrix])
    # A good preconditioner leaves every eigenvalue near 1, but for a 0 in each component.
    values = np.sort(np.linalg.eigvals(solved).real)
    near(values[: (null := len(set(roots)))], 0)
    assert 0.1 < values[null] <= values[-1] < 10


def arguments(name):
    """Three runs of two rows, with 3 columns in B. No other size would do for any array but the tables by level."""
    levels, column, lanes = np.array([0, 1, 2, 0, 1, 2], np.int32), np.ones(6), np.ones((3, LANES))
    cells = (np.array([0, 2, 4, 6]), np.full((1, 6), 0.5**0.5), levels[None].copy(), np.ones((1, 6)), 3)
    ends, small = np.array([[0, 1], [1, 2]], np.int32), (np.eye(2) / 9, np.ones(1) / 9)
    factor = (levels[:3].copy(), levels.copy(), np.array([0, 1, 2, 2]), np.ones(3), np.ones(6))
    outputs = (np.ones((1, 6)), np.ones((1, 3)), np.zeros(3, np.int32))
    effects = (cells, cells, levels.copy(), None, column, column, *small, *small, False)
    return {
        "tally": (levels, column, np.zeros(3)),
        "gather": (np.zeros(3), levels, column, True),
        "put": (np.arange(6), column, np.zeros(6), True),
        "places": (levels, np.array([0, 2, 4]), np.arange(6)),
        "components": (levels, levels.copy(), np.zeros(3, np.int32)),
        "subtract": ([column], [(levels, column, lanes)], np.ones((1, 6))),
        "sweep": (cells, lanes, lanes.reshape(1, -1).copy(), lanes.copy()),
        "mix": (np.ones((4, 3)), levels, np.ones((2, 6)), False),
        "schur": (cells, 2, np.zeros((3, 2)), np.zeros(3), ends, np.ones(2)),
        "leverages": (cells, *small, np.ones((2, 6))),
        "block_powers": (cells[0], np.ones((2, 6)), 1, effects, np.ones((1, 6)), 0.5, 1e-9, 1e-3, *outputs),
        "run_sums": (cells[0], *np.ones((2, 2, 6)), np.ones((2, 3))),
        "laplacian": (ends, np.ones(2), lanes, lanes.copy()),
        "eliminate": (ends.T.ravel(), np.ones(2), factor),
        "substitute": (factor, lanes),
    }[name]


def spoilt(good, changes):
    """The arguments, with one array changed in each."""
    if isinstance(good, np.ndarray):
        yield from changes(good)
    for place, part in enumerate(good) if isinstance(good, tuple | list) else ():
        yield from (type(good)([*good[:place], bad, *good[place + 1 :]]) for bad in spoilt(part, changes))


def misshapen(good):
    yield from (good.astype(np.float32), good.astype(good.dtype.newbyteorder()), good[None, None], good[..., :0], "a")
    yield good.astype(np.int64 if good.dtype == float else float)
    if good.shape[-1] > 1:
        yield good.repeat(2, axis=-1)[..., ::2]


KERNELS = "tally gather put places mix components subtract sweep schur leverages laplacian eliminate substitute"
KERNELS += " block_powers run_sums"


@pytest.mark.parametrize("name", KERNELS.split())
def test_wrong_arrays_are_refused(name):
    function = getattr(absorbing._effects, name)
    function(*arguments(name))
    for bad in spoilt(arguments(name), misshapen):
        with pytest.raises((ValueError, TypeError)):
            function(*bad)


@pytest.mark.parametrize("value", [-1, 7])
@pytest.mark.parametrize("name", sorted(set(KERNELS.split()) - {"gather"}))
def test_indices_out_of_range_are_refused(name, value):
    wrong = list(spoilt(arguments(name), lambda good: [np.full_like(good, value)] if good.dtype.kind == "i" else []))
    outputs = {"places": 2, "components": 1, "schur": 1, "block_powers": 1, "eliminate": 3}.get(name, 0)
    for bad in wrong[: len(wrong) - outputs]:
        with pytest.raises(ValueError, match="range"):
            getattr(absorbing._effects, name)(*bad)


@pytest.mark.parametrize("kind", [np.int32, np.int64])
@pytest.mark.parametrize("low", [-700, 2**31 - 1000])
def test_whole_numbers_are_ticked_and_looked_up(agree, kind, low):
    keys = (low + np.random.default_rng(0).integers(900, size=500)).astype(kind)

    def both():
        absorbing.tick(table := np.zeros(900, np.int32), keys, low)
        return table, absorbing.look_up(table.cumsum(dtype=np.int32) - 1, keys, low)

    agree(both)
    near(both()[1], np.unique(keys, return_inverse=True)[1])
