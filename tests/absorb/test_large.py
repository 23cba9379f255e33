"""The routes that large samples take: iteration, a stand-in for leverage, blocks, files and workers."""

import numpy as np
import polars as pl
import pytest
from panels import assert_same, panel

import leastwise as lw
from leastwise.absorb import absorber, equations, sorting
from leastwise.design import sample
from leastwise.variance.leverage import route


def careers(workers=1500, firms=150, years=6, far=0.1, moving=0.15, seed=0):
    random = np.random.default_rng(seed)
    shape = (workers, years)
    moves = np.where(random.random(shape) < far, random.integers(firms, size=shape), 1) * (
        random.random(shape) < moving
    )
    moves[:, 0] = random.integers(firms, size=workers)
    firm, (worker, year) = (moves.cumsum(axis=1) % firms).ravel(), np.indices(shape).reshape(2, -1)
    x, z, e, w = random.normal(size=(4, workers * years))
    effect = random.normal(size=firms)[firm]
    return pl.DataFrame(
        {
            "worker": worker,
            "firm": firm,
            "year": year,
            "x": x + effect,
            "z": z,
            "y": x + 2 * effect + e,
            "w": np.exp(w / 2),
        }
    )


@pytest.fixture
def iterated(monkeypatch):
    """Fits twice: with a dense factor, and as if the effects were too many for one."""

    def fit(*arguments, **options):
        exact = lw.ols(*arguments, **options)
        with monkeypatch.context() as patch:
            for name, value in {"DENSE_COLUMNS": 0, "DENSE_ROWS": 0, "BORDER": 10}.items():
                patch.setattr(absorber, name, value)
            return lw.ols(*arguments, **options), exact

    return fit


@pytest.mark.parametrize("far", [0.0, 1.0])
@pytest.mark.parametrize(
    "effects",
    ["worker + firm", "worker + firm + year", "worker + firm^year", "worker[year] + firm", "worker + firm[z]"],
)
def test_iteration_gives_the_direct_answer(iterated, effects, far):
    found, exact = iterated(f"y ~ x | {effects}", careers(far=far), vcov="HC0", weights="w")
    assert (found.coef, found.se) == (pytest.approx(exact.coef, rel=1e-11), pytest.approx(exact.se, rel=1e-8))
    assert found.df_residual == exact.df_residual or (
        found.df_residual < exact.df_residual and "lower bound" in found.notes[0]
    )
    np.testing.assert_allclose(
        found.predict(careers(far=far))["fit"], exact.predict(careers(far=far))["fit"], atol=1e-7
    )


@pytest.mark.parametrize(
    "options",
    [{}, {"vcov": "HC3"}, {"cluster": "worker"}, {"cluster": "firm"}, {"cluster": "worker", "sampling_weights": "w"}],
)
@pytest.mark.parametrize("movers", [None, 20])
def test_the_stand_in_moves_no_error_by_half_a_percent(iterated, movers, options):
    data = careers(far=0.0)
    if movers:
        chosen = data.filter(pl.col("firm").n_unique().over("worker") > 1)["worker"].unique().sort()[:movers]
        data = data.with_columns(
            x=pl.col("worker").is_in(chosen.implode())
            * (pl.col("firm") != pl.col("firm").first().over("worker")).cast(float)
        )
    found, exact = iterated("y ~ x + z | worker + firm + year", data, **options)
    assert found.se == pytest.approx(exact.se, rel=0.005)
    assert np.ptp(found.conf_int()["x"]) == pytest.approx(np.ptp(exact.conf_int()["x"]), rel=0.01)
    assert any("approximate" in note for note in found.notes)


@pytest.mark.parametrize("effects", ["year", "sector", "year + sector"])
def test_small_effects_have_their_rank_whether_or_not_a_large_one_spans_them(iterated, monkeypatch, effects):
    monkeypatch.setattr(equations, "_EDGES", 1)
    data = careers(firms=30, far=1.0).with_columns(sector=pl.col("firm") % 3)
    found, exact = iterated(f"y ~ x | worker + firm + {effects}", data, vcov="HC1")
    assert (found.df_residual, found.coef) == (exact.df_residual, pytest.approx(exact.coef, rel=1e-11))


def test_one_treated_worker_is_seen_through_the_stand_in(iterated):
    data = careers().with_columns(treated=((pl.col("worker") == 5) & (pl.col("year") > 2)).cast(int))
    assert all(
        np.isnan(fit.se["treated"])
        for fit in iterated("y ~ treated + x | worker + firm + year", data, cluster="worker")
    )


@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e30])
def test_a_spanned_regressor_goes_and_a_faint_one_stays(iterated, scale):
    spanned = (pl.col("firm").sin() + pl.col("worker").cos()) * scale
    data = careers(far=0.0).with_columns(spanned=spanned, faint=spanned + pl.col("z") * 1e-7 * scale)
    for fit in iterated("y ~ x + spanned + faint | worker + firm", data, vcov="HC1"):
        assert fit.aliased == ["spanned"]
        assert fit.coef["faint"] * 1e-7 * scale == pytest.approx(
            lw.ols("y ~ x + z | worker + firm", data).coef["z"], rel=1e-5
        )


def test_a_solve_that_does_not_converge_is_refused(iterated, monkeypatch):
    monkeypatch.setattr(equations, "MOST_STEPS", 0)
    with pytest.raises(lw.LeastwiseError, match="did not converge"):
        iterated("y ~ x | worker + firm", careers())


@pytest.mark.parametrize("seed", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cluster": "a"},
        {"cluster": "region", "weights": "w"},
        {"cluster": "other", "vcov": "CR3"},
        {"cluster": "a", "vcov": "CR1"},
    ],
)
def test_blocks_and_files_give_the_frames_answer(monkeypatch, tmp_path, seed, options):
    data = panel(seed, 5000, 900)
    whole = lw.ols("y ~ x + z | a + b + c[t]", data, **options)
    data.write_parquet(tmp_path / "panel.parquet", row_group_size=700)
    monkeypatch.setattr(sample, "MOST_ROWS", 1024)
    monkeypatch.setattr(sorting, "BATCH_ROWS", 3000)
    for source in (data, data.lazy(), tmp_path / "panel.parquet"):
        assert_same(lw.ols("y ~ x + z | a + b + c[t]", source, **options), whole, 1e-10)


@pytest.mark.parametrize("options", [{}, {"cluster": "a"}, {"cluster": "region"}, {"sampling_weights": "w"}])
def test_large_samples_have_nearly_the_exact_critical_values(monkeypatch, options):
    data = panel(3, 5000, 900).with_columns(few=pl.col("x") * (pl.col("a") < 4))
    exact = lw.ols("y ~ few + z | a + b", data, **options)
    monkeypatch.setattr(route, "EXACT_ROWS", 0)
    found = lw.ols("y ~ few + z | a + b", data, **options)
    for term in exact.coef:
        assert np.ptp(found.conf_int()[term]) == pytest.approx(np.ptp(exact.conf_int()[term]), rel=2e-3)


def test_a_joint_test_over_many_clusters_has_nearly_its_exact_degrees_of_freedom(monkeypatch):
    random = np.random.default_rng(0)
    data = {f"x{j}": random.normal(size=12_000) for j in range(7)}
    data["a"], data["b"] = np.divmod(np.arange(12_000), 3)
    formula = "x0 ~ x1 + x2 + x3 + x4 + x5 + x6 | a + b"
    found = lw.ols(formula, data, cluster="a").f_test.df_den
    monkeypatch.setattr(route, "EXACT_ROWS", 12_000)
    assert 0.99 < found / lw.ols(formula, data, cluster="a").f_test.df_den < 1


def test_dask_workers(tmp_path):
    distributed = pytest.importorskip("distributed")
    data, formula = panel(2, 3000, 500), "y ~ x + z | a + b"
    for index, part in enumerate(data.iter_slices(1000)):
        part.write_parquet(tmp_path / f"{index}.parquet")
    with distributed.Client(processes=False, n_workers=2, dashboard_address=None) as client:
        for options in ({}, {"cluster": "region"}, {"cluster": "a", "vcov": "CR1"}):
            found = lw.ols(formula, tmp_path, scheduler=client, **options)
            assert_same(found, lw.ols(formula, data, **options), 1e-10)
        np.testing.assert_allclose(found.leverage, lw.ols(formula, data).leverage)
        np.testing.assert_allclose(found.effects()["value"], lw.ols(formula, data).effects()["value"], atol=1e-10)
