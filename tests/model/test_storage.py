"""Saved models."""

import json

import numpy as np
import polars as pl
import pytest
from naive import REFERENCES, array, close, predicted, reference

import leastwise as lw
from leastwise.model.saved import storage

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseNote")
DATA = pl.read_csv(REFERENCES / "grid.csv").with_columns(first=pl.int_range(pl.len()) == 0)
MODELS = {
    "default": (lw.ols, "log(y) ~ scale(x) * C(g, ref='b') + I(h == 'u')", {"level": 0.9}),
    "the mean": (lw.ols, "y ~ 1", {}),
    "dot": (lw.ols, "y ~ . - firm", {"vcov": "HC1"}),
    "aliased and of leverage one": (lw.ols, "y ~ x + I(2 * x) + first", {"where": "z > -2"}),
    "ill-conditioned": (lw.ols, "y ~ I(x + 2000) + I((x + 2000)^2) + I((x + 2000)^3)", {"df": "normal"}),
    "perfect": (lw.ols, "I(1 + 2 * x) ~ x", {}),
    "two groups": (lw.ols, "y ~ h", {"freq_weights": "f"}),
    "clusters": (lw.ols, "y ~ x + z", {"cluster": "firm", "weights": "w"}),
    "two-way": (lw.ols, "y ~ x + z", {"cluster": ["firm", "year"]}),
    "HAR": (lw.ols, "y ~ x + z", {"vcov": "HAR"}),
    "jackknife": (lw.ols, "y ~ x + z", {"vcov": "jackknife", "cluster": "firm"}),
    "sampling weights": (lw.ols, "y ~ x + z", {"sampling_weights": "w", "cluster": "firm"}),
    "fgls under HC1": (lw.fgls, "log(y) ~ x + g", {"weights": "w", "vcov": "HC1"}),
    "truncated under HC1": (lw.truncated, "y ~ x + z", {"lower": 6, "where": "y > 6", "vcov": "HC1"}),
    "eiv under HC1": (lw.eiv, "y ~ x + z", {"reliability": {"x": 0.8}, "vcov": "HC1"}),
    "iv under HC1": (lw.iv, "y ~ z + [x ~ w + g]", {"vcov": "HC1"}),
    "HAC": (lw.ols, "y ~ x", {"lags": 2}),
    "fgls": (lw.fgls, "log(y) ~ x + g", {"weights": "w"}),
    "iv": (lw.iv, "y ~ z + [x ~ w + g]", {}),
    "iv with a centred instrument": (lw.iv, "y ~ [x ~ center(w)]", {"vcov": "classical"}),
    "truncated": (lw.truncated, "y ~ x + z", {"lower": 6, "where": "y > 6"}),
    "eiv": (lw.eiv, "y ~ x + z", {"reliability": {"x": 0.8}}),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


@pytest.mark.parametrize("name", MODELS)
def test_round_trip(name, path):
    estimator, formula, options = MODELS[name]
    fit = estimator(formula, DATA, **options)
    fit.save(path)
    text, loaded = path.read_text(), lw.load(path)
    assert loaded.summary().to_dict() == fit.summary().to_dict() | {"notes": [note.public for note in fit.notes]}
    assert str(loaded).split("Note:")[0] == str(fit).split("Note:")[0]
    close(loaded.covariance, fit.covariance, 1e-14)
    close(predicted(loaded.predict(DATA)).to_numpy(), predicted(fit.predict(DATA)).to_numpy(), 1e-14)
    how = {"noise": "constant" if estimator in (lw.truncated, lw.eiv) else "modelled"}
    how |= {"back_transform": "smearing"} if formula.startswith("log") else {}
    before, after = (predicted(model.predict(DATA, "prediction", **how)).to_numpy() for model in (fit, loaded))
    close(after, before, 0.2 if fit.summary().df_varies else 1e-13)  # A saved model borrows its degrees of freedom.
    loaded.save(path)
    assert json.loads(path.read_text()) == json.loads(text)


def test_modelled_noise_survives(path):
    x = np.linspace(1, 10, 500)
    fit = lw.ols("y ~ x", {"x": x, "y": x * np.random.default_rng(0).normal(size=500)}, vcov="HC1")
    fit.save(path)
    before, after = (m.predict({"x": [1, 10]}, "prediction", noise="modelled") for m in (fit, lw.load(path)))
    close(after["high"], before["high"], 1e-14)
    close(after["high"], [1.96, 19.6], 0.25)


def test_a_new_contrast_takes_the_smallest_degrees_of_freedom(path):
    fit = lw.ols("y ~ x + z", DATA)
    fit.save(path)
    loaded = lw.load(path)
    found = loaded.test("x = z")
    close([found.std_error, found.df], [fit.test("x = z").std_error, min(fit.df["x"], fit.df["z"])])
    assert "smallest" in found.notes[0]
    close(loaded.test("z = 1").p_value, fit.test("z = 1").p_value)
    close(array(loaded.conf_int(0.5)), array(fit.conf_int(0.5)))
    for needs_rows in (loaded.augment, loaded.compare_vcov, lambda: loaded.with_vcov("HC1"), lambda: loaded.residuals):
        with pytest.raises(lw.LeastwiseError, match="holds no rows"):
            needs_rows()


def test_the_size_does_not_grow_with_the_rows(path):
    sizes = []
    for copies in (1, 100):
        lw.ols("y ~ x", pl.concat([DATA] * copies), cluster="firm").save(path)
        sizes.append(path.stat().st_size)
    assert sizes[1] < 1.2 * sizes[0]


def test_format_version_1_still_opens():
    loaded, saved = (
        lw.load(REFERENCES / "format_1/clusters_and_weights.json"),
        reference("format_1/clusters_and_weights.json"),
    )
    assert saved["format_version"] == 1
    for term, row in saved["summary"]["coefficients"].items():
        close(loaded.summary().to_dict()["coefficients"][term], row, 1e-11)
    fresh = lw.ols(loaded.formula, DATA, cluster="firm", weights="w")
    close(*(predicted(m.predict(DATA, back_transform="smearing")).to_numpy() for m in (loaded, fresh)))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: "", "not a saved model"),
        (lambda text: "y,x\n1,2\n", "not a saved model"),
        (lambda text: '{"a": 1}', "not a saved model"),
        (lambda text: '{"a": ' * 100_000, "damaged"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 99'), "newer"),
        (lambda text: text.replace('"n": 72', '"n": 73'), "damaged"),
    ],
)
def test_damaged_and_newer_files(change, cause, path):
    path.write_text(change((REFERENCES / "format_1/clusters_and_weights.json").read_text()))
    with pytest.raises(lw.LeastwiseError, match=cause):
        lw.load(path)


def test_a_file_that_was_laid_out_anew_opens(path):
    path.write_text(json.dumps(reference("format_1/clusters_and_weights.json"), indent=4))
    assert lw.load(path).n == 72


def test_paths_that_cannot_be_used(tmp_path):
    source = tmp_path / "data.csv"
    DATA.write_csv(source)
    fit, before = lw.ols("y ~ x", source), source.read_bytes()
    for path in (source, tmp_path, tmp_path / "absent" / "m.json"):
        for action in (fit.save, lw.load):
            with pytest.raises(lw.LeastwiseError):
                action(path)
    assert source.read_bytes() == before
    assert list(tmp_path.iterdir()) == [source]


def patients():
    frame = DATA.to_pandas().assign(clinic=lambda d: "Clinic" + d.firm.astype(str), lone=lambda d: d.firm == 11)
    return frame.set_axis([f"Patient{row}" for row in frame.index])


@pytest.mark.parametrize(
    ("estimator", "formula", "options"),
    [
        (lw.ols, "y ~ x + first", {}),
        (lw.ols, "y ~ x + first", {"vcov": "HC1", "where": "clinic != 'Klinic11'"}),
        (lw.ols, "y ~ x + lone", {"cluster": "clinic"}),
        (lw.iv, "y ~ z + [x ~ first + w]", {"vcov": "HC2"}),
        (lw.iv, "y ~ z + [x ~ lone + w]", {"vcov": "CR2", "cluster": "clinic"}),
    ],
)
def test_no_row_or_cluster_is_named(estimator, formula, options, path):
    fit = estimator(formula, patients(), **options)
    assert "Patient0" in str(fit) or "Clinic11" in str(fit)
    fit.save(path)
    for text in (path.read_text(), lw.table([fit]).render()):
        assert "Patient" not in text
        assert "Clinic" not in text


@pytest.mark.parametrize("options", [{}, {"vcov": "classical"}, {"cluster": "firm"}, {"weights": "w"}])
def test_saving_says_when_the_estimates_give_a_row_away(options, path, recwarn):
    lw.ols("y ~ x", DATA, **options).save(path)
    assert not recwarn
    for fit in (lambda: lw.ols("y ~ x + first", DATA, **options), lambda: lw.load(path)):
        with pytest.warns(lw.LeastwiseNote, match="1 row of leverage 1"):
            fit().save(path)


def test_a_model_replaces_only_a_model(path):
    for content in ("y,x\n1,2\n", '{"settings": 1}', '{"format_version": 1}'):
        path.write_text(content)
        with pytest.raises(lw.LeastwiseError, match="not be overwritten"):
            lw.ols("y ~ x", DATA).save(path)
        assert path.read_text() == content


def test_loading_checks_the_names_of_the_terms(path):
    lw.ols("y ~ x + z", DATA).save(path)
    document = json.loads(path.read_text())
    document["model"]["design"]["formula"] = "y ~ z + x"
    path.write_text(json.dumps(document | {"checksum": storage._checksum(document["model"])}))
    with pytest.raises(lw.LeastwiseError, match="damaged"):
        lw.load(path)
