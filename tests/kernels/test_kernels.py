"""The C kernel on each instruction set and its BLAS twin, against plain NumPy."""

from fractions import Fraction

import numpy as np
import pytest
from naive import close

import leastwise as lw
from leastwise import kernels
from leastwise.kernels import blas, dispatch, indexed
from leastwise.kernels.doubled import Double
from leastwise.kernels.mapped_rows import MappedRows, SparseColumns

try:
    from leastwise.kernels import _fused
except ImportError:
    _fused = None

needs_c = pytest.mark.skipif(_fused is None, reason="the C kernel is not built")
SIZES = [1, 3, 63, 64, 65, 129, 4096, 4097, 8263]
SHAPES = [
    (1, 1),
    (2, 2),
    (3, 3),
    (4, 4),
    (5, 2),
    (2, 7),
    (11, 11),
    (13, 13),
    (14, 14),
    (127, 126),
    (128, 128),
    (129, 129),
]


def set_fused_width(monkeypatch, width):
    """Set the width where the kernels read it, and where the package exports it."""
    for module in (dispatch, kernels):
        monkeypatch.setattr(module, "fused_width", width)


@pytest.fixture(params=["BLAS", "portable", "AVX2", "AVX-512"])
def kernel(request, monkeypatch):
    if request.param == "BLAS":
        set_fused_width(monkeypatch, 0)
        monkeypatch.setattr(blas, "_PIECE", 1)
        yield
        return
    if _fused is None:
        pytest.skip("the C kernel is not built")
    set_fused_width(monkeypatch, _fused.MAX_WIDTH)
    before = _fused.instructions()
    try:
        if _fused.instructions(request.param) != request.param:
            pytest.skip(f"this processor has no {request.param}")
        yield
    finally:
        _fused.instructions(before)


def laid_out(values, how):
    """Contiguous, strided, backwards, off the vector boundary, or one value with a stride of 0."""
    return [
        lambda: values.copy(),
        lambda: np.repeat(values, 3)[::3],
        lambda: values[::-1].copy()[::-1],
        lambda: np.append(0.0, values)[1:],
        lambda: np.broadcast_to(values[:1], values.shape),
    ][how % 5]()


def problem(size, inputs, outputs):
    random = np.random.default_rng([size, inputs, outputs])
    columns = [laid_out(random.normal(size=size), size + j) for j in range(inputs)]
    scale = laid_out(random.uniform(0.5, 1, size), inputs) if (size + inputs) % 2 else None
    matrix = random.normal(size=(inputs, outputs)) / (8 * np.sqrt(inputs * outputs))
    rows = MappedRows(columns, random.normal(size=inputs), np.triu(matrix) if size % 3 else matrix, scale)
    return rows, (np.column_stack(columns) - rows.shift) @ rows.matrix * (1 if scale is None else scale[:, None])


def near(found, expected):
    close(found, expected, 1e-12, 1e-13 * np.abs(expected).max(initial=0))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_transform_and_gram(shape, kernel):
    for size in SIZES:
        rows, z = problem(size, *shape)
        near(kernels.transform(rows), z.T)
        near(kernels.gram(rows), z.T @ z)


def test_a_map_that_only_residualises(kernel):
    rows, _ = problem(200, 5, 5)
    matrix = np.eye(5)
    matrix[:, -1] = [1, -2, 3, -4, 0.5]
    before = np.array(rows.columns)
    near(kernels.transform(rows._replace(matrix=matrix, scale=None)), matrix.T @ (before - rows.shift[:, None]))
    close(rows.columns, before, 0)


@pytest.mark.parametrize("shape", SHAPES[1:], ids=str)
def test_sandwich(shape, kernel):
    k = shape[1] - 1
    for index, size in enumerate(SIZES):
        rows, z = problem(size, *shape)
        q, e, power, first = z[:, :-1], z[:, -1], (index + k) % 3, index % (k + 1)
        contrasts = np.random.default_rng(size).normal(size=(k, [0, 1, k, 128, 129][index % 5]))
        counts = np.arange(size) % 3 + 1.0 if index == 4 else None
        leverage, times = (q**2).sum(axis=1), 1 if counts is None else counts
        found = kernels.sandwich(rows, power, contrasts, first, counts)
        near(found.meat, (q.T * (times * e**2 / (1 - leverage) ** power)) @ q)
        close(found.leverage, leverage.max() if power else 0)
        if power == 1:
            squares = np.column_stack([(q @ contrasts) ** 2, (q[:, first:] ** 2).sum(axis=1)])
            close(found.fourth, (times / (1 - leverage)) @ squares**2, 1e-9, 1e-25)


@pytest.mark.parametrize("power", [0, 1, 2])
def test_a_row_of_leverage_one_is_left_out_of_corrected_sums(power, kernel):
    found = kernels.sandwich(MappedRows.of(np.array([[1.0, 0.5], [3.0, 2.0]])), power, np.ones((1, 1)), 0, None)
    close([found.meat[0, 0], found.leverage], [9 * (power == 0) + 0.75**-power, power > 0])


def test_all_finite_sees_every_position(kernel):
    for size in (1, 7, 8, 33, 130):
        for how in range(4):
            values = laid_out(np.full(size, 1.7e308), how)
            assert kernels.all_finite(values)
            for position in range(size):
                values[position] = [np.nan, np.inf, -np.inf][position % 3]
                assert not kernels.all_finite(values)
                values[position] = 5e-324
    assert kernels.all_finite(np.empty(0))


@pytest.mark.parametrize(
    ("size", "width", "groups"), [(1, 1, 1), (9, 3, 20), (5000, 4, 2), (300, 128, 7), (30, 129, 7)]
)
def test_scatter(size, width, groups, kernel):
    random = np.random.default_rng(size)
    z, codes = random.normal(size=(size, width)).T, random.integers(0, groups, size)
    left, right = random.integers(0, width, (2, 11))
    table, expected = np.ones((2, groups, 11))
    np.add.at(expected, codes, (z[left] * z[right]).T)
    kernels.scatter(MappedRows.of(z), table, codes, left.tolist(), right.tolist())
    near(table, expected)


def unaligned(shape):
    return np.zeros(8 * int(np.prod(shape)) + 1, dtype=np.uint8)[1:].view(np.float64).reshape(shape)


def test_unaligned_data_can_be_fitted(kernel):
    x, y = unaligned(4), unaligned(4)
    x[:], y[:] = [0, 1, 2, 3], [0, 2, 1, 3]
    close(lw.ols("y ~ x", {"x": x, "y": y}).coef, [0.3, 0.8])


def arguments(name):
    linear = [[np.ones(5), np.ones(5), np.ones(5)], np.zeros(3), np.eye(3), np.ones(5)]
    return {
        "transform": [*linear, np.empty((3, 5))],
        "gram": [*linear, np.empty((3, 3))],
        "sandwich": [*linear, np.empty((2, 2)), np.eye(2), np.zeros(3), 1, 0, 0.999],
        "scatter": [*linear, np.zeros((4, 2)), np.zeros(5, np.int32), *np.zeros((2, 2), np.int64)],
    }[name]


def spoilt(good):
    yield from (good.astype(np.float32), good.astype(good.dtype.newbyteorder()), good[None], "text", 1.0)
    yield good.astype(np.int64 if good.dtype == float else float)
    yield np.concatenate([good, good], axis=0) if good.shape not in ((4, 2), (3, 5)) else good[:0]
    yield unaligned(good.shape)


@needs_c
@pytest.mark.parametrize("name", ["transform", "gram", "sandwich", "scatter"])
def test_wrong_arrays_are_refused(name):
    function, good = getattr(_fused, name), arguments(name)
    function(*good)
    for position, value in enumerate(good):
        if isinstance(value, list):
            wrong = [[], value * 43, None, *([*value[:2], bad] for bad in spoilt(value[2]))]
        else:
            wrong = spoilt(value) if isinstance(value, np.ndarray) else ["text"]
        for bad in wrong:
            with pytest.raises((ValueError, TypeError)):
                function(*good[:position], bad, *good[position + 1 :])
    with pytest.raises(TypeError):
        function(*good[:-1])


@needs_c
@pytest.mark.parametrize(("position", "value"), [(5, 4), (5, -1), (6, 3), (6, -1), (7, 3)])
def test_scatter_refuses_indices_out_of_range(position, value):
    given = arguments("scatter")
    given[position][-1] = value
    with pytest.raises(ValueError, match="wrong type or shape"):
        _fused.scatter(*given)
    assert not given[4].any()


@needs_c
def test_outputs_must_be_writable_and_first_in_range():
    given = arguments("gram")
    given[-1].flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        _fused.gram(*given)
    for first in (-1, 3):
        with pytest.raises(ValueError, match="wrong type or shape"):
            _fused.sandwich(*arguments("sandwich")[:-2], first, 0.999)


def test_double_double_against_fractions():
    exact = np.vectorize(lambda high, low: Fraction(high) + Fraction(low))
    highs = np.random.default_rng(0).uniform(1, 2, (2, 6, 6)) * 10.0 ** np.arange(-30, 30, 10)[:, None]
    a, b = (Double.summed(high, high * 1e-17) for high in highs)
    x, y = exact(a.high, a.low), exact(b.high, b.low)
    for found, expected in ((a + b, x + y), (a * b, x * y), (a / b, x / y), (a @ b, x @ y)):
        assert np.abs(exact(found.high, found.low) / expected - 1).max() < 1e-27


@pytest.mark.parametrize("size", SIZES)
def test_lengths(kernel, size):
    rows, z = problem(size, 5, 3)
    close(kernels.lengths(rows), (z**2).sum(axis=1))


def in_slots(size):
    """A constant, a number, a factor, that factor times a number, and an outcome; and the same as a matrix."""
    random = np.random.default_rng(size)
    x, y, level = *random.normal(size=(2, size)), random.integers(20, size=size)
    places = [[0], [1], np.where(level, 1 + level, 42), 21 + level, [41]]
    owners = np.repeat(np.arange(5), [1, 1, 19, 20, 1])
    columns = SparseColumns([np.ones(size), x, np.ones(size), x, y], [np.int32(own) for own in places], owners)
    dummies = level[:, None] == np.arange(20)
    return columns, np.column_stack([np.ones(size), x, dummies[:, 1:], dummies * x[:, None], y])


@pytest.mark.parametrize("power", [0, 1, 2])
@pytest.mark.parametrize("size", SIZES)
def test_columns_in_slots(kernel, size, power):
    (columns, dense), random = in_slots(size), np.random.default_rng(0)
    close(np.array(columns).T, dense)
    if not kernels.fused_width:
        return
    matrix, shift, (scale, counts) = np.eye(42), np.eye(42)[1] / 4, random.uniform(1, 2, (2, size))
    matrix[:-1, -1], mapping, contrasts = random.normal(size=41), *random.normal(size=(2, 41, 41)) / 200
    rows, z = MappedRows(columns, shift, matrix, scale), scale[:, None] * (dense - shift) @ matrix
    close(kernels.gram(rows), z.T @ z)
    groups = random.integers(3, size=size)
    for group, found in enumerate(indexed.completed(indexed.group_grams(rows, counts, groups, 3))):
        close(found, z.T * counts * (groups == group) @ z)
    found = indexed.sandwich(rows, power, indexed.Forms.of(mapping, contrasts, 3), counts)
    expected = blas.sandwich(MappedRows.of([*(z[:, :-1] @ mapping).T, z[:, -1]]), power, contrasts, 3, counts)
    for own, other in zip(found._replace(meat=mapping.T @ found.meat @ mapping), expected, strict=True):
        close(own, other)


@needs_c
def test_a_place_outside_the_table_is_refused():
    columns = in_slots(100)[0]
    with pytest.raises(ValueError, match="kernel"):
        indexed.group_grams(MappedRows(columns, np.zeros(42), np.eye(42), None), None, np.arange(100), 99)
    columns.places[3][70] = 43
    with pytest.raises(ValueError, match="kernel"):
        indexed.weighted_gram(columns, None)
